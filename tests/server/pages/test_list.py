"""The list of runs."""

from browsers import press
from playwright.sync_api import expect
from traffic import team_run

import riskwake


def record(task, failed_because=None, **identity):
    agents = riskwake.watch(riskwake.Agents(), app="desk", store="server.db")
    with riskwake.identify(**identity), agents.open(task) as run:
        run.step("Travel Agent", "Done.")
        run.outcome(riskwake.Failed(failed_because) if failed_because else True)
    riskwake.flush()
    return run.id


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
    page.get_by_role("link", name="Calibration").click()
    expect(page).to_have_url(f"{server.url}/calibration?app=bank")


def test_a_filter_that_cannot_be_used_is_named_and_the_others_go_on(server, page):
    server.export(team_run(task="widgets"), team_run(task="a loan"))
    page.goto(f"{server.url}/runs")
    page.get_by_label("Least risk").fill("50")
    expect(page.get_by_role("alert")).to_contain_text("must be a number from 0 to 1")
    page.get_by_label("Search").fill("loan")
    expect(page.locator("#list td a")).to_have_text(["a loan"])
    page.get_by_label("Least risk").fill("0")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_search_reads_reasons_in_any_order_and_an_agent_may_be_misspelt(server, page):
    record("to Rome", "the total is wrong")
    record("to Oslo")
    server.export(team_run(task="widgets"))
    page.goto(f"{server.url}/runs")
    page.get_by_label("Agent or tool").fill(" travel agent")
    expect(page.locator("#list td a")).to_have_text(["to Oslo", "to Rome"])
    page.get_by_label("Search").fill("WRONG rome total")
    expect(page.locator("#list td a")).to_have_text(["to Rome"])


def test_what_is_typed_before_the_script_has_loaded_filters_too(server, page):
    record("to Rome")
    record("to Oslo")
    waiting = []
    page.route("**/inspector.js", lambda route: waiting.append(route))
    page.goto(f"{server.url}/runs", wait_until="commit")
    page.get_by_label("Search").fill("rome")
    while not waiting:
        page.wait_for_timeout(10)
    waiting[0].continue_()
    expect(page.locator("#list td a")).to_have_text(["to Rome"])


def test_a_run_leads_to_its_conversation_and_to_runs_with_its_metadata(server, page):
    first = record("one", conversation_id="1", metadata={"release": "a", "tier": "gold"})
    record("two", conversation_id="1", metadata={"release": "b", "tier": "gold"})
    record("part 1", conversation_id="11", metadata={"release": "a", "tier": "tin"})
    tasks = page.locator("#list td a")
    page.goto(f"{server.url}/runs/{first}")
    page.get_by_role("link", name="conversation").click()
    expect(tasks).to_have_text(["two", "one"])
    page.get_by_label("Metadata").fill("release=a")
    expect(tasks).to_have_text(["one"])
    page.get_by_role("link", name="conversation 1 ✕").click()
    expect(tasks).to_have_text(["part 1", "one"])

    page.goto(f"{server.url}/runs/{first}")
    page.get_by_role("link", name="tier=gold").click()
    expect(tasks).to_have_text(["two", "one"])
    page.goto(f"{page.url}&metadata=release%3Db")
    page.get_by_label("Order").select_option("riskiest")
    expect(page.locator("#list tbody tr")).to_contain_text(["release=b · tier=gold"])
    assert page.url.count("metadata=") == 2


def test_live_updates_keep_the_focus_and_the_place(server, page):
    server.export(*(team_run(task=f"task {n}") for n in range(50)))
    page.goto(f"{server.url}/runs")
    reading = page.get_by_role("link", name="task 35", exact=True)
    reading.focus()
    page.evaluate("scrollTo(0, 300)")
    place = reading.bounding_box()["y"]

    server.export(*(team_run(task="newer") for _ in range(3)))
    expect(page.get_by_role("link", name="newer")).to_have_count(3)
    expect(reading).to_be_focused()
    assert abs(reading.bounding_box()["y"] - place) <= 1

    server.export(*(team_run(task="newest") for _ in range(50)))  # which would push it out
    show = page.get_by_role("button", name="Newer runs have arrived")
    expect(show).to_be_visible()
    expect(reading).to_be_focused()
    show.click()
    expect(page.get_by_role("link", name="newest")).to_have_count(50)
    expect(show).to_be_hidden()
