from pathlib import Path

from graphs import chain, recovering, sure
from langchain.agents import create_agent
from langgraph.func import entrypoint, task

APP = '''
import riskwake
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph

@tool
def search(query: str) -> str:
    """Searches."""

@tool
def refund(order: str) -> str:
    """Refunds."""

@tool
def notify(text: str) -> str:
    """Sends a note."""

def tell(state):
    notify.invoke("done")

agent = create_agent(ChatOpenAI(model="gpt-test", api_key="none"), [search, refund], name="agent")
graph = StateGraph(MessagesState).add_sequence([("agent", agent), tell])
bare = graph.set_entry_point("agent").compile()
app = riskwake.watch(
    bare,
    signals=["logprobs"],
    recover=riskwake.Recovery(tools={"search": "repeat", "refnd": "once"})
)
'''


def test_the_doctor_names_what_is_missing(cli, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("doctors_patient.py").write_text(APP)
    watched = cli("doctor", "doctors_patient:app").out
    for finding in (
        "is a tested version",
        "gpt-test is asked for logprobs",
        "Tool search: repeat",
        "Tool refund is undeclared",
        "Tool notify is undeclared",
        "refnd was not found",
        "default has no profile",
    ):
        assert finding in watched

    bare = cli("doctor", "doctors_patient.py:bare").out
    assert "not watched" in bare
    assert "gpt-test gives no signal" in bare
    assert "no attribute 'missing'" in cli("doctor", "doctors_patient:missing").err


@task
def charge(amount):
    return amount


def test_only_a_node_that_is_not_there_is_called_misspelt(caplog):
    @task(name="book")
    def reserve():
        return create_agent(sure())

    helper = create_agent(sure(), name="helper")

    @entrypoint()
    def flow(amounts):
        return [charge(amount) for amount in amounts], reserve(), helper.invoke({})

    recovering(flow, nodes=dict.fromkeys(["charge", "book", "helper", "chrage"], "once"))
    assert [message.split()[2] for message in caplog.messages] == ["chrage"]


def test_looking_for_nodes_wakes_no_lazy_object():
    woken = []

    class Lazy:
        """As Django's settings, Flask's request and the openai module's client are."""

        @property
        def __class__(self):
            woken.append(self)
            raise RuntimeError("there is no request yet")

    request = Lazy()

    def user():
        return request.user

    def serve(state):
        return {"log": [user()]}

    recovering(chain(serve), nodes={"serve": "once"})
    assert not woken
