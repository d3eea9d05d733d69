"""The inspector from end to end, and what holds on all of its pages."""

from browsers import PHONE, overflowing, press
from playwright.sync_api import expect
from traffic import Trace, serving, team_run
from trips import book_trip

import riskwake
from riskwake.server.access import Tokens

MARKUP = (
    """'"></title></svg></script><img src=x onerror="window.ran=1"><script>window.ran=1</script>"""
)
READ, ADMIN = "read-0123456789abcdef", "admin-0123456789abcdef"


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

        for address in ("/runs", "/causes", "/label", "/calibration", "/recovery", path):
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


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_signing_in_and_a_write_from_another_site(page, shared):
    tokens = Tokens({"read": [READ], "admin": [ADMIN]})
    with serving(ADMIN, tokens=tokens) as server:
        trace = server.export(team_run(error="no"))

        page.goto(f"{server.url}/runs/{trace.id}?step=2")
        sign_in(page, "not the token")
        expect(page.get_by_role("alert")).to_be_visible()
        sign_in(page, READ)
        expect(page.locator("#step h2")).to_have_text("Step 2 · writer")
        expect(page.locator("[data-url]")).to_have_count(0)
        page.get_by_role("link", name="sign in").click()
        sign_in(page, ADMIN)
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
            token = {"token": READ}
            answer = server.post("/signin", params={"next": elsewhere}, data=token)
            assert answer.headers["location"] == "/runs"


def test_a_write_after_the_sign_in_has_ended_leads_through_signing_in_and_back(page):
    with serving(ADMIN, tokens=Tokens({"admin": [ADMIN]})) as server:
        trace = server.export(team_run(error="no"))
        page.goto(f"{server.url}/label")
        sign_in(page, ADMIN)
        expect(page.locator("#step h2")).to_be_visible()
        page.context.clear_cookies()
        press(page, "w")
        expect(page.get_by_role("alert")).to_contain_text("your last change was not made")
        sign_in(page, ADMIN)
        expect(page).to_have_url(f"{server.url}/runs/{trace.id}?queue=0")
        assert server.run(trace.id)["labels"] == []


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


def test_a_bad_address_gets_a_plain_sentence(shared, page):
    run = f"/runs/{shared.export(team_run()).id}"
    for address, sentence in (
        (f"{run}?step=two", "In this address, the step must be a whole number, 0 or more."),
        (f"{run}?alpha=2", "In this address, α must be a number above 0 and below 1."),
        (f"{run}?attempt=4", "The run has no attempt 4."),
        (f"{run}?step=99", "This run has no step 99."),
        ("/label?skip=-1", "the place in the queue must be a whole number"),
        ("/calibration?app=shpo", "No app named “shpo” has sent a run."),
        ("/runs?outcome=lost", "“outcome” has a value that this page does not know"),
        ("/runs?after=x", "must come from a “Next page” link"),
        ("/causes?since=lately", "the period must be a length of time"),
        ("/nowhere", "There is no page at this address."),
    ):
        page.goto(shared.url + address)
        expect(page.locator("main")).to_contain_text(sentence)


def test_every_page_fits_a_phone(server, page):
    book_trip(tools={})
    with riskwake.identify(run_id="x" * 200, metadata={"release": "y" * 200}):
        run_id = book_trip(stuck="hotel", chatter=20)
    page.set_viewport_size(PHONE)
    for address in ("/runs", "/causes", "/label", "/calibration", f"/runs/{run_id}", "/recovery"):
        page.goto(server.url + address)
        assert overflowing(page, "html, .card, nav a, .runs td") == [], address
        slivers = "all => all.filter(e => e.clientHeight > 2 * e.clientWidth).map(e => e.innerText)"
        assert page.locator("td").evaluate_all(slivers) == [], address
