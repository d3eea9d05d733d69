"""One run's page."""

import pytest
from browsers import LAPTOP, PHONE, overflowing, press
from playwright.sync_api import expect
from traffic import Trace, team_run
from trips import book_trip, each_attempt, rewrite

import riskwake
from riskwake.server.pages import run_page


def test_a_step_is_explained_and_a_long_run_is_paged(server, page, monkeypatch):
    monkeypatch.setattr(run_page, "STEPS_PER_PAGE", 100)
    trace = Trace()
    for index in range(103):
        trace.chat("a", f"line {index}", -0.7 if index in (98, 99) else -0.00001)
    page.goto(f"{server.url}/runs/{server.export(trace).id}?step=98")
    expect(page.locator("#steps li.chosen")).to_be_in_viewport()
    press(page, "j")
    expect(page.locator("#step h2")).to_have_text("Step 99 · a")
    scores = server.run(trace.id)["steps"]
    why = ["probabilities0.50", "Inherited", "98 · a", f"Together{scores[99]['risk']:.2f}"]
    expect(page.locator(".why tr")).to_contain_text(why)
    page.get_by_text("The published estimators").click()
    press(page, "k")
    expect(page.get_by_text(f"PropUQ{scores[98]['propuq']:.2f}")).to_be_visible()
    page.get_by_role("link", name="Later").click()
    expect(page.locator("#steps li")).to_have_count(3)


def test_after_a_failed_undo_it_is_plain_which_booking_stands(server, page):
    page.goto(f"{server.url}/runs/{book_trip(stuck='hotel')}")
    summary = page.locator("#summary")
    expect(summary).to_contain_text("The caller got RecoveryFailed, and no result.")
    expect(summary.locator(".notice li")).to_have_text(
        ['book({"leg": "hotel", "day": 10}): its undo failed, so it may still stand.']
    )
    expect(page.get_by_title("The caller got this result")).to_have_count(0)
    expect(page.locator(".calls td code")).to_contain_text(["car", "hotel"])
    expect(page.locator("#steps li:has(.undone)")).to_contain_text("(car, 10)")
    expect(page.locator("#steps li:has(.undo_failed)")).to_contain_text("(hotel, 10)")
    page.get_by_role("link", name="3 of the first execution").click()
    expect(page.locator("#step")).to_contain_text('undo failed book({"leg": "hotel"')


def test_every_discarded_step_and_every_call_of_a_long_run_is_marked(server, page):
    page.goto(f"{server.url}/runs/{book_trip(chatter=20)}")
    expect(page.locator("#steps .discarded")).to_have_count(27)
    expect(page.locator("#steps li:has(.undone)")).to_contain_text(["flight", "hotel", "car"])
    expect(page.locator(".attempts article").last).to_contain_text("returned")
    page.get_by_role("link", name="Re-run 1", exact=True).click()
    expect(page.locator("#steps .executed")).to_have_count(3)
    expect(page.locator("#steps .discarded")).to_have_count(0)


def test_refused_and_orphaned_calls_are_named_with_their_arguments(server, page):
    page.goto(f"{server.url}/runs/{book_trip(tools={'book': 'once'}, max_attempts=1)}")
    expect(page.locator(".calls tr:has(.refused)")).to_contain_text('"flight", "day": 11')
    expect(page.locator("#steps .discarded").first).to_have_text("reinstated")
    expect(page.locator(".attempts article").last.locator("li .tag")).to_have_text("discarded")

    page.goto(f"{server.url}/runs/{book_trip(tools={'book': 'once'}, forgetful=True)}")
    expect(page.locator("#summary .notice li")).to_contain_text(["flight", "hotel", "car"])
    expect(page.locator("#steps .orphaned")).to_have_count(3)


def test_what_a_failed_recovery_left_booked_is_named_wherever_the_run_shows(server, page):
    page.goto(f"{server.url}/runs/{book_trip(passes_at=None)}")
    expect(page.locator("#summary .notice code")).to_contain_text(['"day": 12'] * 3)
    expect(page.locator("#summary .notice li")).to_have_count(3)
    expect(page.locator(".calls tr:has(.executed):has(.undone)")).to_contain_text(["11"] * 3)
    page.get_by_role("link", name="Recovery").click()
    expect(page.get_by_role("row", name="a re-run made it")).to_have_count(3)
    expect(page.locator(".runs tbody tr")).to_contain_text("calls to check")


def test_what_the_first_release_did_not_record_is_not_made_up(server, page):
    def as_released(attempt):
        effects = tuple(e.replace(step_id=None, arguments=None) for e in attempt.effects)
        return attempt.replace(effects=effects, suspects=attempt.suspects.replace(alpha=None))

    run_id = book_trip(passes_at=None, max_attempts=1)
    rewrite(server, run_id, lambda run: each_attempt(run.replace(raised=None), as_released))
    page.goto(f"{server.url}/runs/{run_id}")
    expect(page.locator(".calls tr:has(.undone)")).to_contain_text(["not recorded"] * 3)
    expect(page.locator("output")).to_have_text("not recorded")
    expect(page.get_by_title("The caller got this result")).to_have_count(0)


def test_alpha_is_the_one_that_the_set_was_found_at(server, page):
    page.goto(f"{server.url}/runs/{book_trip(alpha=0.005)}")
    expect(page.locator("output")).to_have_text("0.005")
    page.locator("#alpha").fill("0.4")
    expect(page.locator("#suspects")).to_contain_text("Found anew")
    expect(page.locator("#alpha")).to_be_focused()
    page.get_by_role("link", name="the set that was recorded").click()
    expect(page.locator("output")).to_have_text("0.005")


def test_each_attempt_says_who_passed_or_failed_it(server, page):
    run_id = book_trip(dry_run=True)
    server.post(f"/api/v1/runs/{run_id}/feedback", json={"score": 0.9, "reason": "fine by me"})
    page.goto(f"{server.url}/runs/{run_id}")
    expect(page.locator(".attempts .verdict")).to_have_text(
        [
            "Failed, according to the app's check: the date is wrong",
            "Passed, according to feedback (score 0.9): fine by me",
        ]
    )
    expect(page.locator("#steps .discarded").first).to_have_text("would be discarded")


def test_a_token_with_no_text_is_not_listed(server, page):
    trace = Trace()
    trace.chat("a", "", -3)
    trace.chat("a", "maybe", -3)
    page.goto(f"{server.url}/runs/{server.export(trace).id}?step=0")
    expect(page.locator("#step")).not_to_contain_text("Least sure tokens")
    press(page, "j")
    expect(page.locator("#step")).to_contain_text('"maybe" at 5%')


@pytest.mark.parametrize("fail", [lambda r: r.abort(), lambda r: r.fulfill(status=503)])
def test_a_step_that_cannot_be_loaded_says_so_and_cannot_be_labelled(server, page, fail):
    trace = server.export(team_run(error="no"))
    page.goto(f"{server.url}/label")
    page.route("**/runs/*?*", fail)
    press(page, "j", "d")
    expect(page.locator("#step")).to_have_text("Step 1 could not be loadedTry again")
    assert server.run(trace.id)["labels"] == []
    page.unroute("**/runs/*?*")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#step h2")).to_have_text("Step 1 · researcher")


def test_all_attempts_and_each_step_s_text_are_in_sight_at_both_widths(server, page):
    page.goto(f"{server.url}/runs/{book_trip(passes_at=3, max_attempts=3, chatter=20)}")
    expect(page.locator(".attempts article")).to_have_count(4)
    for size, least in ((LAPTOP, 150), (PHONE, 250)):
        page.set_viewport_size(size)
        assert overflowing(page, "html, .attempts, .attempts article, #steps") == []
        widths = page.locator("#steps .said").evaluate_all("all => all.map(e => e.clientWidth)")
        assert min(widths) > least
        node, row = (page.locator(each).last.bounding_box() for each in ("#steps use", "#steps li"))
        assert row["y"] < node["y"] < node["y"] + node["height"] < row["y"] + row["height"]


def test_findings_come_with_their_evidence_but_not_while_labelling(server, page):
    def pay():
        raise ConnectionError("card declined")

    agents = riskwake.watch(riskwake.Agents(), store="server.db")
    with agents.open("Pay my bill.") as run:
        with pytest.raises(ConnectionError):
            run.tool("pay", pay)
        run.step("clerk", "Your bill has been paid successfully.")
        run.outcome(False)
    riskwake.flush()
    page.goto(f"{server.url}/runs/{run.id}?step=0")
    expect(page.locator("#findings")).to_contain_text("no successful call did it")
    expect(page.locator("#findings q").first).to_contain_text("has been paid")
    page.get_by_role("link", name="Step 1 · clerk").click()
    expect(page.locator("#step .finding").first).to_contain_text("no successful call did it")
    page.goto(f"{server.url}/runs/{run.id}?step=1&queue=0")
    assert "no successful call did it" not in page.content()
