import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.analyses.examples import OPTIONS, example
from tests.web.conftest import button, expect_whole_charts, figure

EXAMPLES = Path(__file__).parents[2] / "examples"


def tick(page, group, column):
    return page.get_by_role("group", name=group).get_by_label(column, exact=True)


def test_a_failed_analysis_leads_back_to_its_filled_form(page, visit):
    visit("analyses")
    page.get_by_role("link", name="Error budget", exact=True).click()
    page.locator("input[type=file]").set_input_files(EXAMPLES / "error-budget.csv")
    score = page.get_by_label("Score", exact=True).first
    expect(score).to_have_value("score")
    button(page, "Run the analysis").click()
    expect(page.get_by_role("alert")).to_have_text("Tick at least one column under “Facets”.")
    tick(page, "Facets", "prompt").check()
    score.select_option("judge")
    page.get_by_text("More settings").click()
    page.get_by_label("Max levels").fill('{"prompt": 9}')
    button(page, "Run the analysis").click()
    expect(page.get_by_text("The job failed")).to_be_visible()
    expect(figure(page, "Score")).to_have_text("judge")
    expect(figure(page, "Max levels")).to_have_text("prompt 9")
    page.go_back()
    expect(score).to_have_value("judge")
    page.go_forward()
    page.reload()
    page.get_by_role("link", name="Change and run again").click()
    expect(page.get_by_text("Choose its table again: error-budget.csv")).to_be_visible()
    page.locator("input[type=file]").set_input_files(EXAMPLES / "error-budget.csv")
    expect(tick(page, "Facets", "prompt")).to_be_checked()
    expect(page.get_by_label("Max levels")).to_have_value('{"prompt":9}')
    score.select_option("score")
    tick(page, "Facets", "judge").check()
    button(page, "Run the analysis").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("item:judge")
    page.get_by_role("link", name="Analyses").click()
    expect(page.get_by_role("group", name="Jobs")).to_contain_text("error-budget.csv")


def test_factorial_offers_its_interactions_as_tick_boxes(page, visit):
    visit("analyses/factorial")
    page.locator("input[type=file]").set_input_files(EXAMPLES / "factorial.csv")
    last = (EXAMPLES / "factorial.csv").read_text().partition("\n")[0].split(",")[-1]
    for group, column in (
        ("Score", last),
        ("Fixed", "model"),
        ("Random", "prompt"),
        ("Random", "prompt:model"),
    ):
        tick(page, group, column).check()
    page.get_by_text("More settings").click()
    page.get_by_label("Resamples").fill("100")
    button(page, "Run the analysis").click()
    expect(figure(page, "Random")).to_have_text("prompt, prompt:model")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(re.compile("prompt:model"))


def test_on_a_phone_no_choice_is_hidden_and_the_compare_plot_is_whole(page, visit):
    page.set_viewport_size({"width": 360, "height": 740})
    visit("analyses/factorial")
    page.locator("input[type=file]").set_input_files(EXAMPLES / "factorial.csv")
    for group, columns in {
        "Fixed": ("model", "temperature", "retrieval"),
        "Random": ("prompt", "quality"),
    }.items():
        for column in columns:
            tick(page, group, column).check()
    expect(tick(page, "Random", "quality:retrieval")).to_be_attached()
    assert page.locator(".ticks").evaluate_all(
        "(all) => all.every((one) => one.scrollHeight <= one.clientHeight)"
    )

    visit("analyses/compare")
    page.locator("input[type=file]").set_input_files(EXAMPLES / "compare.csv")
    button(page, "Run the analysis").click()
    expect(page.frame_locator("iframe").locator("svg:visible")).to_have_count(2)
    expect_whole_charts(page.frame_locator("iframe"))


@pytest.mark.parametrize("kind", ["factorial", "error-budget", "dependence"])
def test_every_chart_of_an_analysis_is_whole_on_a_phone(page, visit, site, kind):
    table = example(kind)
    if kind == "factorial":
        table["model"] = table["model"] + "-Instruct-" + table["model"]
    sent = {"files": {"data": ("scores.csv", table.to_csv(index=False))}}
    job = site.http.post(f"/v1/analyses/{kind}", data={"options": json.dumps(OPTIONS[kind])}, **sent)
    page.set_viewport_size({"width": 360, "height": 740})
    visit(f"jobs/{job.raise_for_status().json()['id']}")
    expect_whole_charts(page.frame_locator("iframe"))


def test_every_chart_of_a_runs_report_is_whole_on_a_phone(page, site, runs):
    page.set_viewport_size({"width": 360, "height": 740})
    for address in (runs.gate, runs.paired, runs.race):
        page.goto(f"{site.url}/v1/{address}/report")
        expect_whole_charts(page)
    page.goto("about:blank")


def test_an_error_names_a_field_as_its_form_does(page, visit):
    page.expects_failures = True
    visit("analyses/error-budget")
    page.locator("input[type=file]").set_input_files(EXAMPLES / "error-budget.csv")
    tick(page, "Facets", "prompt").check()
    page.get_by_text("More settings").click()
    page.get_by_label("Confidence").fill("95")
    page.get_by_label("Max levels").fill("5")
    button(page, "Run the analysis").click()
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text("Confidence must be less than or equal to 0.999")
    expect(alert).to_contain_text("Max levels must be a JSON object")
