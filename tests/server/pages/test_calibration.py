"""Fitting, activating and restoring profiles."""

from playwright.sync_api import expect
from services import eventually
from traffic import serving, team_run

import riskwake
from riskwake.formats.profile_file import save_profile
from riskwake.model.fit_report import FitReport
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import RiskProfile


def a_profile(false_alarms=0.3):
    return Profile(risk=RiskProfile(false_alarms=false_alarms)).sealed()


def activate(server, profile, app="shop"):
    server.service.store.profiles.offer(app, profile, FitReport(profile_id=profile.id))
    server.service.store.profiles.activate(app, profile.id)
    return profile.id


def fit(page):
    page.get_by_role("button", name="Fit a new profile").click()
    expect(page.get_by_role("button", name="Fit a new profile")).to_be_enabled()


def test_restore_goes_back_once_however_it_is_pressed(server, page):
    server.export(team_run())
    first, _ = (activate(server, a_profile(share)) for share in (0.3, 0.4))
    stale = page.context.new_page()
    for each in (page, stale):
        each.goto(f"{server.url}/calibration")

    page.get_by_role("button", name="Restore").hover()
    for half in (1, 2):  # of a double click that is slower than the server
        page.mouse.down(click_count=half)
        page.mouse.up(click_count=half)
        page.get_by_role("button", name="Go back to no profile").hover()
    stale.get_by_role("button", name="Restore").click()
    expect(stale.locator("#toast")).to_contain_text("Not done: the active profile changed")
    expect(stale.get_by_text(f"Profile {first} is active")).to_be_visible()
    assert server.service.store.profiles.history("shop") == [first]


def test_an_app_that_pins_its_profile_is_not_said_to_use_the_activated_one(server, page, tmp_path):
    pinned, other = a_profile(0.3), a_profile(0.4)
    activate(server, other)
    activate(server, pinned)
    save_profile(pinned, tmp_path / "pinned")
    agents = riskwake.watch(riskwake.Agents(), app="shop", store="server.db", profile="pinned")
    with agents.open("a task") as run:
        run.step("a", "text")
    riskwake.flush()
    page.goto(f"{server.url}/calibration")
    page.get_by_role("button", name="Activate").click()
    expect(page.locator("#toast")).to_contain_text("The app keeps the profile that it has pinned")
    expect(page.get_by_text(f"Profile {pinned.id} is pinned by the app")).to_be_visible()
    expect(page.locator(f"#fit-{other.id}")).to_contain_text("activated, and not in use")


def test_a_fit_is_compared_with_the_server_s_profile_and_a_second_keeps_that(page):
    default = a_profile()
    with serving(profile=default) as server:
        for n in range(70):
            trace = server.export(team_run(task=f"task {n}", unsure=n % 2 or None))
            server.post(f"/api/v1/runs/{trace.id}/feedback", json={"success": not n % 2})
        page.goto(f"{server.url}/calibration")
        expect(page.get_by_text(f"Profile {default.id} is the server's own")).to_be_visible()
        expect(page.get_by_role("link", name="A fit would help")).to_be_visible()
        fit(page)
        compared = page.locator(".fit th")
        expect(compared).to_have_text(["", default.id[:8], "This fit"])
        page.get_by_role("button", name="Activate").click()
        expect(page.get_by_role("button", name="Go back to the server's profile")).to_be_visible()
        fit(page)
        expect(page.locator("#toast")).to_contain_text("The last fit's profile is the active one")
        expect(compared).to_have_text(["", default.id[:8], "This fit"])


def test_a_running_fit_outlasts_a_reload_and_says_if_it_fitted_nothing(server, page, may_fit):
    server.export(team_run(unsure=None))
    may_fit.clear()
    page.goto(f"{server.url}/calibration")
    page.get_by_role("button", name="Fit a new profile").click()
    eventually(lambda: server.service.store.profiles.jobs.of("shop"))
    with serving() as replica:
        page.goto(f"{replica.url}/calibration")
        expect(page.locator("#latest-fit")).to_contain_text("is still running")
        expect(page.get_by_role("button", name="Fitting…")).to_be_disabled()
        assert replica.post("/api/v1/apps/shop/fits").status_code == 409
        may_fit.set()
        expect(page.locator("#latest-fit")).to_contain_text("too little to go on")
        fit(page)
        expect(page.locator("#toast")).to_contain_text("too little to go on")


def test_a_fit_that_failed_or_lost_its_server_says_so_and_blocks_no_other(
    server, page, monkeypatch
):
    server.send_spans(team_run().spans[:1])
    jobs = server.service.store.profiles.jobs
    assert (jobs.begin("shop"), jobs.begin("shop")) == (True, False)
    monkeypatch.setattr("riskwake.store.fit_jobs._DEAD_AFTER_NS", 0)
    page.goto(f"{server.url}/calibration")
    expect(page.locator("#latest-fit")).to_contain_text("failed: its server stopped")
    fit(page)
    page.reload()
    expect(page.locator("#latest-fit")).to_contain_text("failed: the store has no ended run")
