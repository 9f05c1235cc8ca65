"""A nightly series, from the suite's form to its page."""

from playwright.sync_api import expect

from tests.server.quick_server import QuickServer
from tests.server.samples import add_sample_bank, truth
from tests.web.conftest import button, figure, rows_of
from tests.web.test_every_view import FAULTS
from tests.web.test_forms import fill, started, task
from tests.web.world import LONG, feed, feed_study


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
    expect(page.get_by_label("Reference").locator(":checked")).to_contain_text("tuesday, session ")

    visit("new-suite")
    task(page, "nightly").check()
    page.get_by_label("Gate").select_option("margin")
    page.get_by_label("Reference").select_option("last-pass")
    page.get_by_label("Start a new series").check()
    fill(page, {"Model": "thursday", "Margin": 0.2, "Max drift": 0.3})
    suite = started(page, client, "suite")
    assert suite["settings"]["max_drift"] == 0.3
    feed_study(client, suite["id"], lambda name, id: 0.0)
    visit("series/nightly")
    expect(nights.first).to_contain_text("First run, the next reference")
    # The series' page would ask for the bank again.
    page.goto("about:blank")
    client.request("DELETE", "/v1/banks/nightly")


def test_the_series_page_starts_runs_and_names_a_reference_from_outside(page, visit, client):
    def fill_in(model):
        visit("series/drifting")
        page.get_by_role("link", name="New run").click()
        fill(page, {"Model": model, "Margin": 0.2, "Max drift": 0.3})

    def finish():
        session = client.session(started(page, client, "session")["id"])
        while not session.result.stop_reason:
            feed(session, 200)

    page.expects_failures = True
    add_sample_bank(client, "drifting")
    for model in ("monday", "tuesday", LONG):
        fill_in(model)
        finish()
    expect(figure(page, "First run")).to_contain_text("monday with a margin of 0.3")
    visit("series/drifting")
    expect(rows_of(page, "Nightly runs")).to_have_count(3)
    assert page.evaluate(FAULTS) == []

    client.evaluate("drifting", "by hand", lambda question: truth(question.id), budget=40)
    expect(page.get_by_text("The next reference is not in this list: it is by hand")).to_be_visible()
    fill_in("thursday")
    button(page, "Start session").click()
    expect(page.get_by_role("alert")).to_contain_text("or tick “Start a new series”.")
    page.get_by_label("Start a new series").check()
    finish()
    visit("series/drifting")
    expect(rows_of(page, "Nightly runs").first).to_contain_text("First run, the next reference")
    client.request("DELETE", "/v1/banks/drifting")


def test_pruning_says_first_what_will_go(page, tmp_path):
    with QuickServer(tmp_path) as server, server.client() as client:
        add_sample_bank(client, "nightly")
        for night in range(5):
            gate = {"reference": "last-pass", "margin": 0.2}
            session = client.create_session("nightly", f"night {night}", **gate)
            while not session.result.stop_reason:
                feed(session, 200)
        page.goto(f"{server.url}/#/series/nightly")
        button(page, "Prune").click()
        expect(page.get_by_text("No run is old enough to go.")).to_be_visible()
        page.get_by_label("Runs to keep on each bank").fill("3")
        expect(page.get_by_text("This deletes 1 run,")).to_be_visible()

        # Nothing can be deleted while the count for a new number is on its way.
        held = []
        page.route("**/series/prune?keep=1&dry_run=true", lambda route: held.append(route))
        with page.expect_request("**/series/prune?keep=1&dry_run=true"):
            page.get_by_label("Runs to keep on each bank").fill("1")
        expect(button(page, "Delete the old runs")).to_be_disabled()
        page.keyboard.press("Enter")

        page.get_by_label("Runs to keep on each bank").fill("2")
        expect(page.get_by_text("This deletes 2 runs")).to_be_visible()
        for route in held:
            route.continue_()
        assert len(list(client.items("/v1/sessions"))) == 5
        button(page, "Delete the old runs").click()
        expect(rows_of(page, "Nightly runs")).to_contain_text(["night 4", "night 3", "night 0"])
        expect(rows_of(page, "Nightly runs")).to_have_count(3)
        page.goto("about:blank")
