"""A nightly series, from the suite's form to its page."""

from playwright.sync_api import expect

from tests.server.samples import add_sample_bank, truth
from tests.web.conftest import figure, rows_of
from tests.web.test_forms import fill, started, task
from tests.web.world import feed_study


def test_three_nights_from_the_form_and_their_page(page, visit, client):
    add_sample_bank(client, "nightly")
    for model, score in (("<b>monday", truth), ("tuesday", truth), ("wednesday", lambda id: 0.0)):
        visit("new-suite")
        task(page, "nightly").check()
        page.get_by_label("Gate").select_option("margin")
        page.get_by_label("Reference").select_option("last-pass")
        fill(page, {"Model": model, "Margin": 0.2})
        feed_study(client, started(page, client, "suite")["id"], lambda name, id, score=score: score(id))
    expect(page.locator(".lead")).to_have_text("The model fails on nightly.")
    expect(figure(page, "First run")).to_contain_text("<b>monday")
    [row] = rows_of(page, "Against the reference").all()
    expect(row).to_contain_text("Fails")
    row.get_by_role("link", name="Nightly series").click()
    nights = rows_of(page, "Nightly runs")
    expect(nights).to_contain_text(["Fails", "Passes, the next reference", "First run"])
    expect(nights.last).to_contain_text("<b>monday")
    nights.first.get_by_role("link", name="What changed").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("What changed")
    client.request("DELETE", "/v1/banks/nightly")
