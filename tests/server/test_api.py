import pytest
from services import eventually
from traffic import serving, team_run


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
    assert ids(server.runs(app="shop", min_risk=0.5)) == ids(server.runs(outcome="failed"))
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
