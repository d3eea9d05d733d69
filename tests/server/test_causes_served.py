import html
import re

from traffic import record_of, serving, team_run

from riskwake.model.run import Attempt, Outcome, Rollback, Run


def test_the_route_the_page_and_the_metrics_agree(any_store):
    with serving(store=any_store) as server:
        traces = [team_run(), team_run(), *(team_run(error="no") for _ in range(3))]
        server.export(*traces)
        server.post(f"/api/v1/runs/{traces[0].id}/feedback", json={"success": False})
        answer = server.get("/api/v1/causes?app=shop&since=1h").json()
        worst = answer["groups"][0]
        assert (worst["key"], worst["known"], worst["runs"]) == ("researcher", 4, 5)
        assert (
            len(server.runs(app="shop", cause="agent=researcher", since_ms=answer["since_ms"])) == 4
        )

        link = re.search(r'href="([^"]*)">researcher<', server.get("/causes").text)[1]
        listed = server.get(html.unescape(link)).text
        assert [trace.id in listed for trace in traces] == [True, False, True, True, True]

        server.service._measure()
        assert server.metric("riskwake_cause_failures", key="researcher", certainty="known") == 4
        assert server.metric("riskwake_cause_runs", key="researcher") == 5


def test_the_page_says_why_it_is_empty_and_keeps_text_as_text(server):
    assert "No app has sent a run yet" in server.get("/causes").text
    server.service.store.write([Run(id="r", app="shop", status="ended", metadata={"<b>": "<i>"})])
    assert "No run is known or estimated to have failed" in server.get("/causes").text
    server.service.store.write([Run(id="old", app="bank", status="ended", started_ns=1)])
    assert "No run of bank began" in server.get("/causes?app=bank").text
    server.post("/api/v1/runs/r/feedback", json={"success": False})
    page = server.get("/causes?by=metadata.<b>").text
    assert ("&lt;i&gt;" in page, "<i>" in page, "By <b>" in page) == (True, False, False)
    assert "as in 30m" in server.get("/causes?since=lately").json()["detail"]
    assert server.get("/api/v1/causes?app=shop&since=9999999w").json()["total"]["failures"] == 1


def test_feedback_by_an_external_id_counts_whether_it_comes_before_or_after(server):
    def arrive(run_id):
        run = Run(id=run_id, app="shop", status="ended", external_ids=(f"their-{run_id}",))
        server.export(record_of(run))

    before = server.metric("riskwake_failures_total", app="shop")
    arrive("a")
    for run_id in "ab":
        server.post(f"/api/v1/runs/their-{run_id}/feedback", json={"success": False})
    arrive("b")
    assert {run["run_id"] for run in server.runs(outcome="failed")} == {"a", "b"}
    assert server.metric("riskwake_failures_total", app="shop") == before + 2


def test_a_repair_that_feedback_rejects_is_counted_so_once_and_leaves_the_repaired(server):
    failed, passed = (Outcome(success=success, source="check") for success in (False, True))
    first = Attempt(outcome=failed, rollback=Rollback(decision="rolled_back"))
    repaired = {"attempts": (first, Attempt(number=1, outcome=passed)), "standing": 1}
    for run_id in "ab":
        run = Run(id=run_id, app="repairs", status="ended", outcome=passed, **repaired)
        server.export(record_of(run))
    for _ in range(2):
        server.post("/api/v1/runs/a/feedback", json={"success": False})
    counted = ("recovery_results", "repairs", "rejected_repairs")
    assert [server.metric(f"riskwake_{n}_total", app="repairs") for n in counted] == [2, 2, 1]
    assert [run["run_id"] for run in server.runs(outcome="repaired")] == ["b"]
    total = server.get("/api/v1/causes?app=repairs").json()["total"]
    assert (total["failures"], total["repaired"]) == (2, 1)
