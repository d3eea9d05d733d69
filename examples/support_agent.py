"""A support agent that refunds after a person approves, and is repaired without paying twice.

By default the model is a script that misquotes the amount until it is corrected. That shows the
mechanics, and is no evidence that corrections help. With --model it is a real one.

Needs: pip install ".[langgraph]" langchain, and langchain-openai for --model
"""

import argparse
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import riskwake

REQUEST = "Order A-17 arrived broken. Please refund it."
refunds: list[float] = []


@tool
def find_order(order: str) -> str:
    """Looks up what was paid for an order."""
    return f"Order {order}: one teapot, 24.50 paid."


@tool
def refund(order: str, amount: float) -> str:
    """Pays money back to the customer."""
    refunds.append(amount)
    return f"Refunded {amount:.2f} for order {order}."


def states_the_amount(input: Any, output: Any) -> bool | riskwake.Failed:
    if all(f"{amount:.2f}" in output["messages"][-1].text for amount in refunds):
        return True
    return riskwake.Failed("the reply does not state the amount that was refunded")


def build_app(model: BaseChatModel) -> Any:
    agent = create_agent(
        model,
        [find_order, refund],
        middleware=[HumanInTheLoopMiddleware({"refund": True})],
        checkpointer=InMemorySaver(),
        name="support",
    )
    return riskwake.watch(
        agent,
        app="support",
        check=states_the_amount,
        recover=riskwake.Recovery(tools={"find_order": "repeat", "refund": "once"}),
    )


class CarelessScript(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "script"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        calls = [("find_order", {"order": "A-17"}), ("refund", {"order": "A-17", "amount": 24.5})]
        done = sum(isinstance(message, ToolMessage) for message in messages)
        if done < len(calls):
            name, arguments = calls[done]
            reply = AIMessage(
                "", tool_calls=[{"name": name, "args": arguments, "id": f"call-{done}"}]
            )
        else:
            amount = "24.50" if "rejected" in messages[-1].text else "42.50"
            reply = AIMessage(f"Sorry about that. I have refunded {amount}.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="one that can call tools; uses OPENAI_API_KEY")
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint")
    options = parser.parse_args(arguments)
    model: BaseChatModel = CarelessScript()
    if options.model:
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model=options.model, base_url=options.base_url)

    app = build_app(model)
    thread: RunnableConfig = {"configurable": {"thread_id": "ticket-1"}}
    with riskwake.capture() as reports:
        result = app.invoke({"messages": REQUEST}, thread)
        while "__interrupt__" in result:
            asked = result["__interrupt__"][0].value["action_requests"]
            print(f"Approving: {[(action['name'], action['args']) for action in asked]}")
            result = app.invoke(
                Command(resume={"decisions": [{"type": "approve"}] * len(asked)}), thread
            )

    report = reports[-1]
    for attempt in report.attempts:
        if attempt.outcome and not attempt.outcome.success:
            print(f"Attempt {attempt.number} failed: {attempt.outcome.reason}")
    print(f"Reply: {result['messages'][-1].text}")
    print(f"Repaired: {report.recovered}. Refunds paid: {refunds}")
    print(f"See it with: riskwake show {report.run_id[:8]}")


if __name__ == "__main__":
    main()
