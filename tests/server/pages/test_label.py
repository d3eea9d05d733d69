"""The labelling queue, and marks that are given anywhere."""

import time

from browsers import press
from playwright.sync_api import expect
from traffic import team_run
from trips import book_trip, each_attempt, rewrite

from riskwake.model.review import Review


def labels(server):
    runs = (server.run(run["run_id"]) for run in server.runs())
    return [label["says"] for run in runs for label in run["labels"]]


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

    press(page, "u")
    expect(page.locator("#toast")).to_contain_text("Undone: Marked step 1 decisive")
    expect(page.locator("#steps .tag")).to_have_text(["correct", "wrong"])

    page.goto(f"{server.url}/runs/{trace.id}")
    for key, standing in (("p", "passed"), ("f", "failed"), ("u", "passed"), ("u", "failed")):
        press(page, key)
        expect(page.locator("#summary .tag")).to_contain_text(standing)
    assert server.run(trace.id)["outcome"]["source"] == "exception"


def test_a_repeated_key_does_not_mark_the_next_run(server, page):
    server.export(*(team_run(error="no", task=f"task {n}") for n in range(3)))
    page.clock.set_fixed_time(now := time.time())
    page.goto(f"{server.url}/label")
    press(page, "d")
    expect(page.get_by_text("2 failed runs")).to_be_visible()
    press(page, "d")
    expect(page.locator("#toast")).to_contain_text("Taken as a repeat")
    assert labels(server) == ["decisive"]
    page.clock.set_fixed_time(now + 5)
    press(page, "d")
    expect(page.get_by_text("1 failed run")).to_be_visible()


def test_of_two_people_on_one_run_the_second_is_told(server, page):
    server.export(team_run(error="no"))
    other = page.context.new_page()
    for each in (page, other):
        each.goto(f"{server.url}/label")
    press(page, "d")
    expect(page.get_by_text("Every failed run is labelled")).to_be_visible()
    press(other, "j", "d")
    expect(other.locator("#toast")).to_contain_text("labels changed in the meantime")
    expect(other.locator("#steps li:has(.decisive)")).to_contain_text("planner")
    assert labels(server) == ["decisive"]
    press(other, "s")
    expect(other.get_by_text("Every failed run is labelled")).to_be_visible()


def test_a_stale_page_does_not_overrule_newer_feedback(server, page):
    trace = server.export(team_run(error="no"))
    page.goto(f"{server.url}/label")
    server.post(f"/api/v1/runs/{trace.id}/feedback", json={"success": False, "reason": "angry"})
    press(page, "p")
    expect(page.locator("#toast")).to_contain_text("feedback changed in the meantime")
    expect(page.locator("#summary")).to_contain_text("angry")


def test_u_undoes_nothing_that_is_out_of_sight(server, page):
    first, second = (server.export(team_run(error="no")) for _ in range(2))
    page.goto(f"{server.url}/runs/{first.id}")
    press(page, "w")
    expect(page.locator("#steps .tag.wrong")).to_be_visible()
    for address in ("/calibration", f"/runs/{second.id}"):
        page.goto(server.url + address)
        press(page, "u")
    expect(page.locator("#toast")).to_contain_text("Nothing to undo here")
    page.goto(f"{server.url}/runs/{first.id}")
    press(page, "u")
    expect(page.locator("#toast")).to_contain_text("Undone: Marked step 1 wrong")


def test_a_label_from_elsewhere_can_be_removed_and_brought_back(server, page):
    trace = server.export(team_run(error="no"))
    label = {"step_id": trace.spans[2].id, "says": "decisive"}
    server.post(f"/api/v1/runs/{trace.id}/labels", json=label)
    page.goto(f"{server.url}/runs/{trace.id}?step=2")
    page.get_by_role("button", name="Remove the label decisive").click()
    expect(page.locator("#toast")).to_contain_text("Removed")
    assert labels(server) == []
    press(page, "u")
    expect(page.locator("#steps .tag.decisive")).to_be_visible()


def test_verdicts_are_given_without_any_hint_of_the_reviewer_s(server, page):
    review = Review(reason="a made-up date", failure=0.97, failed=True)
    run_id = book_trip(passes_at=None, max_attempts=1)
    rewrite(server, run_id, lambda run: each_attempt(run, lambda each: each.replace(review=review)))
    page.goto(f"{server.url}/runs/{run_id}")
    expect(page.get_by_label("Review")).to_contain_text("a made-up date")
    page.goto(f"{server.url}/label")
    assert "made-up" not in page.content()
    page.get_by_label("Queue").select_option("verdicts")
    expect(page.get_by_role("heading", name="Did this run succeed?")).to_be_visible()
    expect(page.locator("main :is(.tag, .risk, .verdict, .notice)")).to_have_count(0)
    assert "made-up" not in page.content()

    def verdicts():
        return [each.person_failed for each in server.service.store.reviews.verdicts("trips")]

    press(page, "p")
    expect(page.get_by_text("No reviewed run waits for a verdict")).to_be_visible()
    second = server.post(f"/api/v1/runs/{run_id}/verdict", json={"success": False})
    assert (second.status_code, verdicts()) == (409, [False])
    press(page, "u")
    expect(page.get_by_role("heading", name="Did this run succeed?")).to_be_visible()
    assert verdicts() == [None]
