import time
from contextlib import closing

import pytest
from labelled_traffic import send
from made_up_runs import many, support, without
from traffic import Trace, serving

from riskwake.model.fit_report import Comparison, Figures, FitReport
from riskwake.pipeline.calibration.advice import why_fit, why_worse
from riskwake.pipeline.calibration.refit import fit_app
from riskwake.server import auto_fit
from riskwake.store.store import Store


def test_it_fits_on_traffic_and_again_only_when_more_has_come(monkeypatch):
    monkeypatch.setattr(auto_fit, "CHECK_SECONDS", 0.05)
    with serving() as server:
        store = server.service.store
        for number in range(40):
            assert why_fit(store, "shop") is None
            trace = Trace(task=f"question {number}")
            for index in range(5):
                trace.chat(f"a{index}", f"part {index}", -0.01)
            trace.end()
            server.export(trace)
        assert "A fit would help" in server.get("/calibration?app=shop").text
        assert store.profiles.offered("shop") == []

    with serving(auto_fit=True) as server:
        store, deadline = server.service.store, time.monotonic() + 300
        while not (fits := [fit for fit in store.profiles.offered("shop") if fit.decision]):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert fits[0].decision == "Activated by auto-fit."
        assert store.profiles.load(store.profiles.active()["shop"]).risk.unusual_threshold

    with serving() as server:
        assert why_fit(server.service.store, "shop") is None
        send(server, range(4))
        assert why_fit(server.service.store, "shop") == (
            "6 outcomes and labels came after the last fit"
        )


def test_imported_runs_with_no_times_are_new_only_once(cli, run_file):
    runs = without(many(support, 45), "success", "decisive_step", "correct")
    cli("import", run_file(*runs), "--app", "shop", "--store", "runs.db")
    with closing(Store("sqlite:///runs.db")) as store:
        assert why_fit(store, "shop")
        fit_app(store, "shop")
        assert why_fit(store, "shop") is None


FITTED = {"auroc": 0.8, "calibrated": True}


@pytest.mark.parametrize(
    ("active", "new", "problem"),
    [
        ({}, {"unusual": 0.12}, None),
        ({}, {"unusual": 0.5}, "sounds on 50%"),
        ({"auroc": 0.8}, FITTED, None),
        ({"auroc": 0.81}, FITTED, "0.800, against 0.810"),
        ({"calibrated": True}, {"calibrated": True}, "lack the outcomes"),
        (FITTED, {"auroc": 0.9}, "no probability"),
        (FITTED | {"false_alarms": 0.1}, FITTED, "no alarm"),
        ({"guaranteed": True}, {}, "no guarantee"),
        ({}, {"coverage": 0.4, "ruled_out": 0.9}, "hold only 40%"),
        ({"coverage": 0.8, "ruled_out": 0.6}, {"coverage": 0.8, "ruled_out": 0.5}, "rule out 50%"),
    ],
)
def test_what_counts_as_worse(active, new, problem):
    counts = {"runs": 100, "failures": 30, "labelled": 30, "step_count_auroc": None}
    compared = Comparison(against=None, active=Figures(**active), new=Figures(**new), **counts)
    found = why_worse(FitReport(profile_id="p", comparison=compared), 0.1)
    assert found is None if problem is None else problem in found
