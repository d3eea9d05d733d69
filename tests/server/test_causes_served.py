import html
import re

from traffic import serving, team_run

from riskwake.formats.reports import Report
from riskwake.model.run import Run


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
    assert "No run of bank began" in server.get("/causes?app=bank").text
    server.post("/api/v1/runs/r/feedback", json={"success": False})
    page = server.get("/causes?by=metadata.<b>").text
    assert ("&lt;i&gt;" in page, "<i>" in page, "By <b>" in page) == (True, False, False)
    assert "as in 30m" in server.get("/causes?since=lately").json()["detail"]
    assert server.get("/api/v1/causes?app=shop&since=9999999w").json()["total"]["failures"] == 1


def test_feedback_by_an_external_id_counts_whether_it_comes_before_or_after(server):
    def arrive(run_id):
        run = Run(id=run_id, app="shop", status="ended", external_ids=(f"their-{run_id}",))
        server.service.intake.take([Report(run_id, "record", 1, run)])

    before = server.metric("riskwake_failures_total", app="shop")
    arrive("a")
    for run_id in "ab":
        server.post(f"/api/v1/runs/their-{run_id}/feedback", json={"success": False})
    arrive("b")
    assert {run["run_id"] for run in server.runs(outcome="failed")} == {"a", "b"}
    assert server.metric("riskwake_failures_total", app="shop") == before + 2
