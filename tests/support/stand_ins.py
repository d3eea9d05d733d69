"""What the docs' code takes the reader to have. Each imports its framework only when named."""

import builtins
from functools import cached_property

import riskwake


class StandIns(dict):
    """Builtins for a page: a name that it uses and does not define is one of `Reader`'s."""

    def __init__(self):
        super().__init__(vars(builtins))
        self._reader = Reader()

    def __missing__(self, name):
        if not hasattr(Reader, name):
            raise KeyError(name)
        return getattr(self._reader, name)


class Reader:
    riskwake = riskwake

    def __init__(self):
        self._refunds = []

    @property
    def refunds(self):
        return self._refunds

    @cached_property
    def graph(self):
        from langchain_core.tools import tool
        from langgraph.graph import START, MessagesState, StateGraph

        @tool
        def pay(amount: int) -> str:
            """Refunds."""
            self._refunds.append(amount)
            return "paid"

        def refund(state):
            return {"messages": [("ai", pay.invoke({"amount": 42}))]}

        def answer(state):
            return {"messages": [("ai", "The total is 42.")]}

        builder = StateGraph(MessagesState).add_sequence([refund, answer])
        return builder.add_edge(START, "refund").compile()

    @cached_property
    def app(self):
        return riskwake.watch(self.graph)

    @cached_property
    def team(self):
        from autogen_agentchat.teams import RoundRobinGroupChat
        from teams import Cast

        return RoundRobinGroupChat([Cast().agent("clerk")], max_turns=1)

    @cached_property
    def chat_client(self):
        from workflows import Scripted

        return Scripted(lambda prompt: "The total is 42.")

    @cached_property
    def provider(self):
        from opentelemetry.sdk.trace import TracerProvider

        return TracerProvider()

    model = "scripted"

    @staticmethod
    def ask(messages):
        return '{"failure": 0.1}'

    url = ask  # a reviewer takes a function in place of one

    def total_is_right(self, output):
        return "42" in str(output)

    def check(self, input, output):
        return True

    def cancel_booking(self, call, result):
        pass
