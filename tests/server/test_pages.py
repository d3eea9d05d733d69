"""The inspector in a real Chromium."""

import pytest
from graphs import REASON, Nodes, chain, faulty, recovering, run
from playwright.sync_api import expect, sync_playwright
from services import program
from traffic import Trace, serving, team_run

import riskwake
from riskwake.server.access import Tokens
from riskwake.server.pages import run_page

MARKUP = (
    """'"></title></svg></script><img src=x onerror="window.ran=1"><script>window.ran=1</script>"""
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium-browser", "google-chrome", "chromium")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, or on a request for anything but the server."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        page.on("request", lambda r: "//127.0.0.1:" in r.url or problems.append(r.url))
        yield page
    assert problems == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_from_the_first_run_to_a_guarantee(server, page):
    page.goto(server.url)
    expect(page.get_by_text("Waiting for the first run")).to_be_visible()
    first = team_run(error="wrong total", task="the first task")
    server.send_spans(first.spans[:1])
    page.get_by_role("link", name="the first task").click()

    steps = page.locator("#steps li")
    expect(steps).to_have_count(1)
    server.export(first)
    expect(steps).to_have_count(3)
    expect(page.locator("#suspects")).to_contain_text("no guarantee")
    expect(page.locator("#step h2")).to_have_text("Step 1 · researcher")

    server.export(*(team_run(error="wrong total", task=f"task {n}") for n in range(3)))
    page.get_by_role("link", name="Label", exact=True).click()
    for left in (4, 3, 2, 1):
        expect(page.get_by_text(f"{left} failed run")).to_be_visible()
        page.wait_for_load_state()
        expect(page.locator(".risk")).to_have_count(0)
        press(page, "j", "d")
    page.get_by_role("link", name="Go to calibration").click()

    guarantee = page.get_by_role("row", name="80% of the time")
    expect(guarantee).to_contain_text("enough to fit")
    expect(page.get_by_role("row", name="90% of the time")).to_contain_text("5 more")
    page.wait_for_load_state()
    page.get_by_role("button", name="Fit a new profile").click()
    page.get_by_role("button", name="Activate").click(timeout=120_000)
    expect(guarantee).to_contain_text("in use")

    following = server.export(team_run(error="wrong total", task="a new task"))
    page.goto(f"{server.url}/runs/{following.id}")
    expect(page.locator("#suspects")).to_contain_text("at least 80% of failures")
    expect(page.locator("#steps li.suspect .agent")).to_have_text(["researcher"])
    page.locator("#alpha").fill("0.1")
    expect(page.locator("#suspects")).to_contain_text("5 more failed tasks")
    assert page.url.endswith("?alpha=0.1")

    press(page, "d")
    expect(page.locator("#steps .tag.decisive")).to_be_visible()
    page.get_by_role("link", name="Calibration", exact=True).click()
    expect(page.get_by_text("1 of 1 set held the labelled step")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_role("button", name="Go back to no profile").click()
    expect(page.get_by_text("No profile is active")).to_be_visible()


def test_labels_and_outcomes_are_undone_by_keyboard_across_pages(server, page):
    trace = server.export(team_run(error="no"))
    page.goto(f"{server.url}/label")
    press(page, "s")
    page.get_by_role("link", name="Go through them again").click()
    expect(page.locator("#steps li.chosen")).to_be_visible()
    press(page, "c", "j", "j", "k", "w", "d")
    expect(page.get_by_text("Every failed run is labelled")).to_be_visible()
    said = [(label["step_id"], label["says"]) for label in server.run(trace.id)["labels"]]
    planner, researcher = (span.id for span in trace.spans[:2])
    assert said == [(planner, "correct"), (researcher, "wrong"), (researcher, "decisive")]

    page.wait_for_load_state()
    press(page, "u")
    expect(page.get_by_role("status")).to_contain_text("Undone: Marked step 1 decisive")
    expect(page.locator("#steps .tag")).to_have_text(["correct", "wrong"])

    page.goto(f"{server.url}/runs/{trace.id}")
    for key, standing in (("p", "passed"), ("f", "failed"), ("u", "passed"), ("u", "failed")):
        press(page, key)
        expect(page.locator("#summary .tag")).to_contain_text(standing)
    assert server.run(trace.id)["outcome"]["source"] == "exception"


def test_filters_change_the_list_and_the_address(server, page):
    server.export(team_run(task="risky widgets"), team_run(unsure=None, task="calm widgets"))
    server.export(team_run("bank", task="a loan"))
    page.goto(f"{server.url}/runs")
    press(page, "/")
    page.keyboard.type("widgets")
    page.get_by_label("Order").select_option("riskiest")
    tasks = page.locator("#list td a")
    expect(tasks).to_have_text(["risky widgets", "calm widgets"])
    assert page.url.endswith("/runs?q=widgets&sort=riskiest")
    page.reload()
    expect(tasks).to_have_text(["risky widgets", "calm widgets"])
    page.get_by_label("App", exact=True).select_option("bank")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_a_step_is_explained_and_a_long_run_is_paged(server, page, monkeypatch):
    monkeypatch.setattr(run_page, "STEPS_PER_PAGE", 100)
    trace = Trace()
    for index in range(103):
        trace.chat("a", f"line {index}", -0.7 if index in (98, 99) else -0.00001)
    page.goto(f"{server.url}/runs/{server.export(trace).id}?step=98")
    expect(page.locator("#steps li.chosen")).to_be_in_viewport()
    press(page, "j")
    expect(page.locator("#step h2")).to_have_text("Step 99 · a")
    why = page.locator(".why tr")
    expect(why).to_contain_text(["probabilities0.50", "Inherited0.55", "98 · a", "PropUQ0.78"])
    page.get_by_role("link", name="Later").click()
    expect(page.locator("#steps li")).to_have_count(3)


def test_attempts_show_the_correction_and_recovery_shows_the_barrier(server, page):
    from langchain_core.tools import tool

    @tool
    def pay() -> str:
        """Pays."""
        return "paid"

    def paying(state, update):
        pay.invoke({})
        return update

    node = Nodes()
    graph = chain(node("a", faulty()), node("b", then=paying))
    with riskwake.identify(run_id="orders/17 #?%"):
        run(recovering(graph, watching={"store": "server.db"}, tools={"pay": "once"}))
    run(recovering(graph, watching={"store": "server.db"}))
    riskwake.flush()

    page.goto(f"{server.url}/recovery")
    expect(page.locator(".figures > div")).to_contain_text(["Repaired1", "repaired0", "Blocked1"])
    expect(page.get_by_role("row", name="pay is not declared")).to_contain_text("Recovery(tools=")
    page.locator(".runs tr", has_text="repaired").click()
    expect(page.locator(".attempts article")).to_have_count(2)
    _, rerun = page.locator(".attempts article").all()
    expect(rerun.locator("blockquote")).to_contain_text(REASON)
    expect(rerun).to_contain_text("pay: answered from the record")
    rerun.get_by_role("link", name="Re-run 1").click()
    expect(page.locator("#steps li").first).to_contain_text("right")


def test_markup_in_a_trace_stays_text_even_without_the_content_policy(server, browser):
    trace = Trace(MARKUP, MARKUP)
    trace.chat(MARKUP, MARKUP, -1)
    trace.tool(MARKUP, MARKUP, error=MARKUP)
    trace.end(MARKUP)
    path = f"/runs/{server.export(trace).id}"
    with browser.new_context(bypass_csp=True) as context:
        page = context.new_page()

        def check():
            assert page.evaluate("window.ran") is None
            expect(page.locator("main img, main script")).to_have_count(0)

        for address in ("/runs", "/label", "/calibration", "/recovery", path):
            page.goto(server.url + address)
            expect(page.locator("main")).to_contain_text(MARKUP)
            check()
        for row in page.locator("#steps li").all():
            row.click()
            expect(page.locator("#step h2")).to_have_text(
                f"Step {row.get_attribute('data-step')} · {MARKUP}"
            )
            expect(page.locator("#step pre").last).to_have_text(MARKUP)
            press(page, "w")
            expect(row.locator(".tag.wrong")).to_be_visible()
            check()


def test_signing_in_and_a_write_from_another_site(page, shared):
    tokens = Tokens({"read": ["read-0123456789abcdef"], "admin": ["admin-0123456789abcdef"]})
    with serving("admin-0123456789abcdef", tokens=tokens) as server:
        trace = server.export(team_run(error="no"))

        def sign_in(token):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()

        page.goto(f"{server.url}/runs/{trace.id}?step=2")
        sign_in("not the token")
        expect(page.get_by_role("alert")).to_be_visible()
        sign_in("read-0123456789abcdef")
        expect(page.locator("#step h2")).to_have_text("Step 2 · writer")
        expect(page.locator("[data-url]")).to_have_count(0)
        page.get_by_role("link", name="sign in").click()
        sign_in("admin-0123456789abcdef")
        expect(page.get_by_role("button", name="Mark passed")).to_be_visible()
        assert page.evaluate("document.cookie") == ""

        # Another port is the same site to the browser, which therefore sends our cookie.
        other = page.context.new_page()
        other.route("**/other", lambda route: route.fulfill(body="<p>", content_type="text/html"))
        other.goto(f"{shared.url}/other")
        with other.expect_response("**/restore") as refused:
            form = f'<form method=post action="{server.url}/api/v1/apps/shop/profile/restore">'
            other.set_content(form)
            other.evaluate("document.forms[0].submit()")
        assert refused.value.status == 403

        page.get_by_role("button", name="Sign out").click()
        page.goto(f"{server.url}/calibration")
        expect(page.get_by_label("Token")).to_be_visible()
        for elsewhere in (
            "//elsewhere.example",
            "/\\elsewhere.example",
            "https://elsewhere.example",
        ):
            token = {"token": "read-0123456789abcdef"}
            answer = server.post("/signin", params={"next": elsewhere}, data=token)
            assert answer.headers["location"] == "/runs"


def test_empty_pages_say_what_to_do_in_light_and_dark(server, page):
    for address, advice in (
        ("/label", "riskwake.feedback"),
        ("/calibration", "See how to send one"),
        ("/recovery", "See how to send one"),
        ("/runs/missing", "No run of this id"),
    ):
        page.goto(server.url + address)
        expect(page.locator("main")).to_contain_text(advice)
    trace = Trace()
    trace.end()
    server.export(trace)
    page.goto(server.url)
    expect(page.locator("main")).to_contain_text("Spans have arrived, but none is a model call")

    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.get_by_role("button", name="Light / dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
