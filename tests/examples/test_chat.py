"""The chat example, in a real browser."""

import threading

import pytest
import uvicorn
from browsers import PHONE, browser, overflowing, page  # noqa: F401
from graphs import Streaming
from playwright.sync_api import expect
from services import eventually, free_port
from strictness import no_faults  # noqa: F401

from chat.assistant import build_assistant
from chat.script import CarelessScript
from chat.server import build_server

RIGHT_TOTAL = "Your total is $73, for a teapot and four cups."
REMEMBER_ALL_SHOWN = """() => {
    window.shown = "";
    const remember = (changes) => changes.forEach(
        (change) => change.addedNodes.forEach((node) => (shown += node.textContent)));
    new MutationObserver(remember).observe(log, { childList: true, subtree: true });
}"""


@pytest.fixture
def open_chat(page):  # noqa: F811
    config = uvicorn.Config(None, port=free_port(), log_config=None, lifespan="off")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)

    def start(model):
        config.app = build_server(build_assistant(model))
        thread.start()
        eventually(lambda: server.started)
        page.goto(f"http://127.0.0.1:{config.port}/")
        page.evaluate(REMEMBER_ALL_SHOWN)
        return page

    yield start
    server.should_exit = True
    thread.join()


def submit(chat, label, text):
    chat.get_by_label(label).fill(text)
    chat.keyboard.press("Enter")
    expect(chat.get_by_label("Message")).to_be_enabled()


def test_a_wrong_reply_is_never_shown_if_held_and_withdrawn_if_live(open_chat):
    chat = open_chat(CarelessScript())
    for turn, hold in enumerate([True, False], 1):
        chat.get_by_label("Hold each reply").set_checked(hold)
        submit(chat, "Message", "What is my total?")
        expect(chat.locator(".reply")).to_have_text([RIGHT_TOTAL] * turn)
        assert ("$173" in chat.evaluate("shown")) != hold


def test_a_thumbs_down_repairs_the_reply_and_the_thread(open_chat):
    model = Streaming(script=lambda p: "Monday" if "not Friday" in p[-1].text else "Friday")
    chat = open_chat(model)
    submit(chat, "Message", "When was it sent?")
    expect(chat.locator(".reply")).to_have_text(["Friday"])
    submit(chat, "What is wrong?", "It was not Friday")
    expect(chat.locator(".reply")).to_have_text(["Monday"])
    submit(chat, "Message", "Thanks")
    assert [m.text for m in model.prompts[-1][1:]] == ["When was it sent?", "Monday", "Thanks"]


def test_a_refused_repair_says_why_and_leaves_the_reply(open_chat):
    chat = open_chat(Streaming(script=lambda prompt: "Friday"))
    with chat.expect_request("**/ask") as asked:
        submit(chat, "Message", "When was it sent?")
    chat.request.post(asked.value.url, data=asked.value.post_data_json)  # as from another tab
    submit(chat, "What is wrong?", "It was not Friday")
    expect(chat.get_by_role("status")).to_contain_text("moved on")
    expect(chat.locator(".reply")).to_have_text(["Friday"])


def test_an_unrepaired_reply_comes_back_once_and_as_text(open_chat):
    markup = f"<img src=x onerror=alert(1)><b>$999</b>\n{'é' * 200}"
    chat = open_chat(Streaming(script=lambda prompt: markup))
    chat.set_viewport_size(PHONE)
    submit(chat, "Message", "<i>total</i>")
    assert chat.locator("#log p").all_text_contents() == ["<i>total</i>", markup]
    assert chat.locator("#log p *").count() == 0
    assert overflowing(chat) == []
