"""The Recovery page, and its agreement with the runs."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsers import PHONE, overflowing
from graphs import REASON, Nodes, Scripted, chain, faulty, recovering, run, sure
from graphs import from_the_start as correcting_everyone
from playwright.sync_api import expect
from services import eventually
from trips import book_trip, each_attempt, from_the_start, rewrite

import riskwake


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
    expect(page.get_by_role("row", name="answered from the record")).to_contain_text("pay")
    rerun.get_by_role("link", name="Re-run 1", exact=True).click()
    expect(page.locator("#steps li").first).to_contain_text("right")


def test_the_page_the_list_and_the_api_count_each_run_alike(server, page):
    def only_once(report, plan):
        return from_the_start(report, plan) if plan.attempt == 1 else None

    def paused(run):
        waits = run.attempts[1].replace(outcome=None)
        return run.replace(status="paused", outcome=None, attempts=(run.attempts[0], waits))

    runs = {
        ("Repaired", "repaired"): book_trip(),
        ("Repair rejected", "rejected"): (rejected := book_trip()),
        ("Not repaired", "not_repaired"): book_trip(passes_at=None),
        ("Waiting for approval", "waiting"): (waiting := book_trip()),
        ("Blocked", "blocked"): book_trip(tools={}, policy=lambda r, plan: plan.replace(steps=[0])),
        ("Declined by the policy", "declined"): book_trip(passes_at=None, policy=only_once),
        ("An undo failed", "undo_failed"): book_trip(passes_at=None, stuck="car", stuck_from=1),
    }
    server.post(f"/api/v1/runs/{rejected}/feedback", json={"success": False})
    rewrite(server, waiting, paused)

    page.goto(f"{server.url}/recovery")
    expect(page.locator(".figures > div")).to_contain_text([f"{words}1" for words, _ in runs])
    expect(page.get_by_role("row", name="its undo failed")).to_contain_text('"car", "day": 11')
    for (_, result), run_id in runs.items():
        assert [(r["run_id"], r["recovery"]) for r in server.runs(recovery=result)] == [
            (run_id, result)
        ]
    assert len(server.runs(outcome="repaired")) == 1
    page.get_by_role("link", name="Repair rejected").click()
    expect(page.locator("#list tbody tr")).to_contain_text([rejected])

    server.delete(f"/api/v1/runs/{rejected}/feedback")
    assert len(server.runs(recovery="repaired")) == 2


def test_a_repair_that_the_reviewer_judged_is_called_its_word(server, page):
    def reviewed(judged):
        return judged.replace(outcome=judged.outcome.replace(source="review"))

    run_id = book_trip()
    rewrite(server, run_id, lambda run: each_attempt(reviewed(run), reviewed))
    book_trip(passes_at=0)
    for address, place in (
        ("/calibration", ".card:first-child .figures > div:first-child"),
        ("/runs", ".runs tbody tr:last-child"),
        ("/recovery", ".figures > div:first-child"),
        (f"/runs/{run_id}", "#summary .tag.repaired"),
        (f"/runs/{run_id}", ".attempts .tag.passed"),
    ):
        page.goto(server.url + address)
        expect(page.locator(place)).to_contain_text("the reviewer's word")
    page.goto(f"{server.url}/runs/{run_id}?queue=0")
    assert "the date is wrong" not in page.content()


def test_costs_are_in_money_and_a_model_with_no_price_is_not_free(server, page, monkeypatch):
    class Named(Scripted):
        model: str

    node = Nodes()
    models = {
        "a": Named(model="ours", script=faulty().script),
        "b": Named(model="gpt-4o", script=sure().script),
    }
    graph = chain(*map(node, models, models.values()))
    app = recovering(graph, watching={"store": "server.db"}, policy=correcting_everyone)
    run_id = run(app)[1].run_id
    riskwake.flush()
    page.goto(f"{server.url}/recovery")
    money = page.get_by_role("row", name="Money").get_by_role("cell")
    expect(money).to_have_text(["Money", *["at least $0.000048"] * 3])
    expect(page.get_by_text("No price is known for 10 of the tokens (of ours)")).to_be_visible()
    page.set_viewport_size(PHONE)
    assert overflowing(page) == []
    page.goto(f"{server.url}/runs/{run_id}?step=0")
    expect(page.locator("#summary")).to_contain_text("40 tokens · at least $0.000095")
    expect(page.locator("#step")).to_contain_text("10 tokens · unpriced")

    monkeypatch.setenv("RISKWAKE_PRICES", "*=1000/10000")
    page.reload()
    expect(page.locator(".attempts .cost")).to_have_text(["20 tokens · $0.074"] * 2)
    summary = server.get("/api/v1/recovery?app=default").json()
    assert (summary["results"], summary["redone"]["dollars"]) == ({"repaired": 1}, 0.074)


def test_shadow_recovery_shows_its_share_delay_and_cost(server, page, monkeypatch):
    monkeypatch.setenv("RISKWAKE_PRICES", "*=1000/10000")
    watching = {"app": "tried", "endpoint": server.url}
    for fixable in (False, True):
        graph = chain(Nodes()("a", faulty(fixable)))
        run_id = run(recovering(graph, watching=watching, shadow=1, max_attempts=1))[1].run_id
        eventually(lambda run_id=run_id: riskwake.flush() and server.run(run_id)["shadow"])
    page.goto(f"{server.url}/recovery")
    share, delay, cost = page.locator("#shadow .figures > div").all()
    expect(share).to_contain_text("50% 1 of 2 then passed; 95% interval 9% to 91%")
    expect(delay).to_contain_text(re.compile(r"\d m?s"))
    expect(cost).to_contain_text(
        "$0.037 10 tokens for the mean failed run. For each repair, 20 tokens and $0.074"
    )
    page.locator(".runs tr", has_text="would be repaired").click()
    expect(page.locator("#shadow")).to_contain_text("1 re-run")
    expect(page.locator("#summary .tag").first).to_contain_text("failed")

    server.service._measure()
    assert server.get("/api/v1/recovery?app=tried").json()["shadow"]["share"] == 0.5
    assert server.metric("riskwake_shadow_repaired_ratio", app="tried") == 0.5
    assert server.metric("riskwake_repair_cost_dollars", app="tried", mode="shadow") == 0.074


@pytest.mark.parametrize("way", ["store", "together", "apart"])
def test_a_late_repair_answers_the_thumbs_down_and_is_counted_once(server, page, way):
    """The app writes to the store, or its reports reach the server in one batch or in several."""
    where = {"store": "server.db"} if way == "store" else {"endpoint": server.url}
    graph = chain(Nodes()("a", faulty()))
    app = recovering(graph, lambda *_: True, {"app": way, **where}, late=True)
    run_id = run(app)[1].run_id
    riskwake.feedback(run_id, success=False, reason=REASON)
    assert way == "together" or riskwake.flush()
    with ThreadPoolExecutor(1) as apart:  # from Playwright's event loop, which it would block
        apart.submit(riskwake.repair, app, run_id, reason=REASON).result()
    riskwake.flush()

    page.goto(f"{server.url}/runs/{run_id}")
    expect(page.locator("#summary .tag")).to_contain_text("repaired")
    expect(page.locator("#summary")).to_contain_text("riskwake.repair reopened this run")
    first, rerun = page.locator(".attempts article").all()
    expect(first).to_contain_text(f"Failed, according to feedback: {REASON}")
    expect(rerun.locator(".heading .tag")).to_contain_text(["late", "passed"])
    counted = ("runs", "recoveries", "repairs", "rejected_repairs", "tokens")
    assert [server.metric(f"riskwake_{n}_total", app=way) for n in counted] == [1, 1, 1, 0, 20]
    total = server.get(f"/api/v1/causes?app={way}").json()["total"]
    assert (total["failures"], total["repaired"]) == (1, 1)

    server.post(f"/api/v1/runs/{run_id}/feedback", json={"success": False})
    summary = server.get(f"/api/v1/recovery?app={way}").json()
    assert (summary["results"], summary["late"]) == ({"rejected": 1}, 1)
    assert [server.metric(f"riskwake_{n}_total", app=way) for n in counted] == [1, 1, 1, 1, 20]
