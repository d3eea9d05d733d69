import asyncio

from pydantic_agents import Scripted, call, chain, results, saying, text_of
from pydantic_ai import Agent

from riskwake.testing import Conformance


class TestPydanticAI(Conformance):
    def build(self, roles, watch):
        def agent_for(role):
            def script(messages):
                if role.tool and not results(messages):
                    return [call("pay", text=text_of(messages).splitlines()[-1])]
                return saying(*role.model(text_of(messages)))

            return Agent(Scripted(script), name=role.name, tools=[role.tool] if role.tool else [])

        app, history = chain(list(map(agent_for, roles)), watch), []

        def ask(task):
            said = asyncio.run(app.run("\n".join([*history, task]))).output.splitlines()
            history.extend([task, *said])
            return said

        return ask
