import re
from pathlib import Path

from playwright.sync_api import expect

from tests.web.conftest import button, figure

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
    plots = page.frame_locator("iframe").locator("svg:visible")
    expect(plots).to_have_count(2)
    # Each text lies inside the frame, and is still large enough to read.
    cut = """(plot) => [...plot.querySelectorAll("text")].map((text) => text.getBoundingClientRect())
      .filter((box) => box.left < 0 || box.right > innerWidth || box.height < 9).length"""
    assert [plot.evaluate(cut) for plot in plots.all()] == [0, 0]
