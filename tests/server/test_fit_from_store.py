import re

import pytest
from labelled_traffic import send


@pytest.fixture
def shop(cli):
    return lambda *arguments: cli(*arguments, "--app", "shop", "--store", "server.db")


def test_a_fit_is_compared_only_on_tasks_that_the_active_profile_never_saw(server, shop):
    send(server, range(34))
    assert "It is active" in shop("fit", "--activate", "--signal", "msp").out
    (first,) = shop("profiles", "--json").lines
    compared = first["comparison"]
    assert (first["active"], first["runs"], compared["against"], compared["runs"]) == (
        True,
        34,
        None,
        10,
    )
    assert (compared["active"]["coverage"], compared["new"]["auroc"]) == (None, 1)

    send(server, range(34))  # the same tasks again
    assert re.search("Not compared: .* there are 0", shop("fit").out)

    send(server, range(100, 112))
    printed = shop("fit").out
    newest, *_ = shop("profiles", "--json").lines
    compared = newest["comparison"]
    assert (newest["active"], compared["against"], compared["runs"]) == (
        False,
        first["profile_id"],
        12,
    )
    assert "Coverage at α 0.2" in printed
    assert server.service.store.profiles.load(newest["profile_id"]).risk.signal == "msp"

    assert f"{newest['profile_id']}" in shop("profiles", "--activate", newest["profile_id"][:6]).out
    assert server.get("/api/v1/apps/shop/profile").json() == {"profile_id": newest["profile_id"]}
    shop("profiles", "--restore")
    assert server.get("/api/v1/apps/shop/profile").json() == {"profile_id": first["profile_id"]}


@pytest.mark.parametrize("tasks", [18, 20, 38])
def test_the_page_promises_just_what_a_fit_then_gives(server, shop, tasks):
    send(server, range(tasks), labelled=False)
    before = server.get("/calibration").text
    shop("fit", "--activate")
    after = server.get("/calibration").text
    ready = {18: 0, 20: 2, 38: 3}[tasks]
    assert (before.count("enough to fit"), after.count("✓ in use")) == (ready, ready)


def test_a_profile_from_files_can_be_added_and_activated(server, shop, cli, run_file):
    cli("fit", run_file({"run_id": "r", "steps": [{"agent": "a", "content": "x"}]}), "--out", "p")
    (added,) = shop("profiles", "--add", "p", "--json").lines
    assert shop("profiles", "--activate", added["profile_id"], "--json").lines[0]["active"]


def test_what_cannot_be_done_is_named(server, shop, cli):
    assert "no ended run of the app 'shop'" in shop("fit").err
    assert "has no profile 'abc'" in shop("profiles", "--activate", "abc").err
    assert "not both" in shop("fit", "runs.jsonl").err
    assert "give files and --out" in cli("fit").err
