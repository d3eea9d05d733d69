from concurrent.futures import ThreadPoolExecutor

import pytest
from services import eventually
from traffic import risk_of, serving, team_run

from riskwake.model.fit_report import FitReport
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import RiskProfile
from riskwake.model.run import Run


@pytest.fixture
def server(any_store):
    with serving(store=any_store) as client:
        yield client


def ids(runs):
    return [run["run_id"] for run in runs]


def test_filters_and_search(server):
    calm, risky = team_run(unsure=None, task="100% Cotton"), team_run(error="no")
    other = team_run("bank")
    other.tool("transfer", "done")
    server.export(calm, risky, other)
    server.post(f"/api/v1/runs/{calm.id}/feedback", json={"success": True})

    assert ids(server.runs()) == [other.id, risky.id, calm.id]
    assert ids(server.runs(app="shop", sort="riskiest")) == [risky.id, calm.id]
    assert ids(server.runs(app="shop", min_risk=risk_of(risky))) == ids(
        server.runs(outcome="failed")
    )
    assert ids(server.runs(agent="transfer")) == ids(server.runs(outcome="unknown")) == [other.id]
    assert ids(server.runs(q="0% cotton")) == ids(server.runs(q="%")) == [calm.id]
    assert ids(server.runs(q=risky.id[:10].upper())) == [risky.id]
    assert server.runs(since_ms=other.clock // 10**6 + 1000) == []


@pytest.mark.parametrize("sort", ["newest", "riskiest"])
def test_paging_skips_and_repeats_nothing_while_runs_arrive(server, sort):
    traces = [team_run(unsure=n % 2 or None) for n in range(7)]
    server.export(*traces)
    seen, after = [], {}
    while after is not None:
        page = server.get("/api/v1/runs", params={"limit": 3, "sort": sort, **after}).json()
        seen += ids(page["runs"])
        after = page["next"] and {"after": page["next"]}
        server.export(team_run())
    assert len(seen) == len(set(seen))
    assert set(seen) >= {trace.id for trace in traces}


def test_labels_and_feedback_are_given_and_withdrawn_and_a_run_deleted(server):
    trace = server.export(team_run(error="no"))
    path, step = f"/api/v1/runs/{trace.id}", trace.spans[1].id
    label = server.post(f"{path}/labels", json={"step_id": step, "says": "decisive"}).json()
    assert server.get(f"{path}/labels").json() == [label]
    assert server.post(f"{path}/labels", json={"step_id": "x", "says": "wrong"}).status_code == 422
    assert [server.delete(f"{path}/labels/{label['id']}").status_code for _ in "ab"] == [204, 404]

    server.post(f"{path}/feedback", json={"success": True})
    assert server.runs(outcome="failed") == []
    server.delete(f"{path}/feedback")
    assert ids(server.runs(outcome="failed")) == [trace.id]

    assert [server.delete(path).status_code for _ in "ab"] == [204, 404]
    assert server.service.store.catalogue.spans_received(trace.id) == 0
    assert server.run(server.export(trace).id)["labels"] == []


def test_a_lower_alpha_gives_a_set_that_holds_the_higher_ones(shared):
    path = f"/api/v1/runs/{shared.export(team_run(error='no')).id}/suspects"
    sets = [shared.get(path, params={"alpha": alpha}).json()["steps"] for alpha in (0.2, 0.0001)]
    assert sets == [[1], [0, 1, 2]]


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("runs?limit=0", None, "limit"),
        ("runs?min_risk=nan", None, "min_risk"),
        ("runs?after=nonsense", None, "after"),
        ("runs?q=%00", None, "q"),
        ("runs/a%00b", None, "run_id"),
        ("runs/r/feedback", '{"success": "no"}', "success"),
        ("runs/r/feedback", '{"success": NaN}', "success"),
        ("runs/r/feedback", '{"reason": "bad"}', "`success` or a `score`"),
        ("runs/r/feedback", '{"score": NaN}', "score"),
        ("runs/r/feedback", '{"score": false}', "score"),
        ("runs/r/feedback", '{"score": 2}', "threshold"),
        ("runs/r/feedback", "{", "JSON"),
    ],
)
def test_a_bad_request_names_its_cause(shared, path, body, named):
    method, headers = "POST" if body else "GET", {"content-type": "application/json"}
    response = shared.request(method, f"/api/v1/{path}", content=body, headers=headers)
    assert (response.status_code, named in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("encoding", "media_type", "answer"),
    [
        ("utf-8-sig", "application/json", "trop cher, désolé"),
        ("utf-16", "application/json; charset=utf-16", "trop cher, désolé"),
        ("cp1252", "application/json", "not UTF-8"),
        ("utf-8", "application/x-www-form-urlencoded", "Content-Type: application/json"),  # curl -d
    ],
)
def test_a_body_as_shells_send_it(shared, encoding, media_type, answer):
    body = '{"success": false, "reason": "trop cher, désolé"}\r\n'.encode(encoding)
    headers = {"content-type": media_type}
    assert answer in shared.post("/api/v1/runs/r/feedback", content=body, headers=headers).text


def test_a_large_body_is_refused(shared):
    assert shared.post("/api/v1/runs/r/feedback", content=bytes(2**20 + 1)).status_code == 413


def test_openapi_describes_the_run_that_is_served(shared):
    described = shared.get("/openapi.json").json()
    assert {"/v1/traces", "/api/v1/runs", "/api/v1/runs/{run_id}/labels"} <= set(described["paths"])
    run = shared.run(shared.export(team_run()).id)
    assert set(described["components"]["schemas"]["RunDetail"]["properties"]) == set(run)


def test_retention_by_age_spares_labelled_runs(any_store):
    old, labelled = team_run(), team_run()
    with serving(store=any_store) as server:
        server.export(old, labelled)
        label = {"step_id": labelled.spans[0].id, "says": "correct"}
        server.post(f"/api/v1/runs/{labelled.id}/labels", json=label)
    with serving(store=any_store, max_age_seconds=0.001) as server:
        eventually(lambda: ids(server.runs()) == [labelled.id])


def test_of_many_writes_that_expect_one_state_only_one_is_made(server):
    trace = server.export(team_run(error="no"))
    labels, feedback = (f"/api/v1/runs/{trace.id}/{part}" for part in ("labels", "feedback"))
    profiles = server.service.store.profiles
    for share in (0.3, 0.4):
        profile = Profile(risk=RiskProfile(false_alarms=share)).sealed()
        profiles.offer("shop", profile, FitReport(profile_id=profile.id))
        activated = server.put("/api/v1/apps/shop/profile", json={"profile_id": profile.id})

    def race(path, seen, body=None):
        def write(_):
            return server.post(path, json=body, headers={"if-match": seen.headers["etag"]})

        with ThreadPoolExecutor(6) as pool:
            return sorted(answer.status_code for answer in pool.map(write, range(6)))

    label = {"step_id": trace.spans[0].id, "says": "decisive"}
    assert race(labels, server.get(labels), label) == [201, *[412] * 5]
    assert race(feedback, server.delete(feedback), {"success": True}) == [200, *[412] * 5]
    assert race("/api/v1/apps/shop/profile/restore", activated) == [200, *[412] * 5]
    assert len(profiles.history("shop")) == 1


@pytest.mark.parametrize(
    ("body", "success"),
    [
        ({"score": 0.5}, True),
        ({"score": 0}, False),
        ({"score": 2, "threshold": 4}, False),
        ({"score": 2, "success": True}, True),
    ],
)
def test_feedback_takes_a_score(shared, body, success):
    trace = shared.export(team_run())
    shared.post(f"/api/v1/runs/{trace.id}/feedback", json=body)
    outcome = shared.run(trace.id)["outcome"]
    assert (outcome["success"], outcome["score"]) == (success, body["score"])


def test_feedback_finds_a_run_by_any_of_its_ids_and_runs_are_found_by_metadata(server):
    def turn(number, app="shop", **fields):
        ended = {"status": "ended", "conversation_id": "thread", "started_ns": number}
        return Run(id=f"run-{number}", app=app, **ended | fields)

    def judged(name, **parameters):
        path = f"/api/v1/runs/{name}/feedback"
        run_id = server.post(path, json={"success": False}, params=parameters).json()["run_id"]
        assert ids(server.runs(outcome="failed")) == [run_id]
        server.delete(path, params=parameters)
        return run_id

    first = turn(1, external_ids=("framework-id", "trace-id"), metadata={"release": "b=1"})
    later = [turn(2), turn(3, "bank"), turn(4, status="running"), turn(5, conversation_id="run-1")]
    server.service.store.write([first, *later])
    assert {judged(name) for name in ("run-1", "framework-id", "trace-id")} == {"run-1"}
    assert (judged("thread"), judged("thread", app="shop")) == ("run-3", "run-2")
    (found,) = server.runs(metadata="release=b=1")
    assert (found["run_id"], found["metadata"]) == ("run-1", {"release": "b=1"})
