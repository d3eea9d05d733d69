from browsers import PHONE, overflowing
from playwright.sync_api import expect
from traffic import team_run


def test_a_group_is_chosen_on_a_phone_and_leads_to_its_runs(server, page):
    server.export(team_run(), team_run(error="no"), team_run(error="no", task="x" * 300))
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/causes")
    expect(page.get_by_role("region", name="By agent")).to_contain_text("2 known")
    assert overflowing(page) == []
    page.get_by_label("Group by").select_option("kind")
    expect(page.get_by_role("region", name="By agent")).to_have_count(0)
    page.get_by_role("link", name="exception").click()
    expect(page.locator("table.runs tbody tr")).to_have_count(2)
