"""Suites and races, live."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.conftest import button, calls, cell, confirm, exported, figure, rows_of
from tests.web.world import (
    LLAMAS,
    LONG,
    OTHERS,
    answer,
    feed_study,
    judged_scores,
    plain_scores,
    race_answer,
    start_study,
)

TASKS = {"arc_challenge": {"bank": "plain", "weight": 3}, "mt_bench": {"bank": "judged"}}


def signed(text):
    return text.replace("-", "−")


def lengths(page):
    """Of the tasks' intervals, as they are drawn."""
    lines = rows_of(page, "By task").locator(".range line:not(.rail, .mark)")
    return lines.evaluate_all("(lines) => lines.map((line) => line.getBBox().width)")


def test_a_suites_rows_narrow_over_one_stream(page, visit, client):
    id = start_study(client, kind="suite", model=LONG, tasks=TASKS, budget=260)
    visit(f"studies/{id}")
    expect(page.get_by_text("Connect a harness, by giving its runner")).to_be_visible()
    drawn = [lengths(page)]
    for answers in (70, 111):
        result = feed_study(client, id, lambda _, question: answer(question), answers)["result"]
        asked = [f"{own['scored']} of {own['questions']}" for own in result["tasks"].values()]
        expect(cell(rows_of(page, "By task"), "Asked")).to_have_text(asked)
        overall = "{low:.3f} to {high:.3f}".format(**result["overall"])
        expect(figure(page, "95% anytime interval")).to_have_text(overall)
        drawn.append(lengths(page))
    bars = rows_of(page, "By task").locator(".share rect:not(.rail)").all()
    shares = [own["scored"] / own["questions"] for own in result["tasks"].values()]
    assert [float(bar.get_attribute("width")[:-1]) / 100 for bar in bars] == pytest.approx(shares)
    assert all(first > second > third for first, second, third in zip(*drawn, strict=True))
    expect(page.get_by_role("img", name="The overall interval went from")).to_be_visible()
    assert len([request for request in page.sent if request.resource_type == "eventsource"]) == 1
    result = feed_study(client, id, lambda _, question: answer(question))["result"]
    overall = "{low:.3f} to {high:.3f}".format(**result["overall"])
    expect(figure(page, "95% interval")).to_have_text(overall)

    expect(page.locator(".key")).to_contain_text("Until the last point, the band is the wider anytime")

    page.get_by_label("Compare with").select_option(LLAMAS[2])
    share, mark = plain_scores()[LLAMAS[2]].mean(), judged_scores()[LLAMAS[2]].mean()
    base = (3 * share + (mark - 1) / 9) / 4
    estimate, low, high = (result["overall"][end] - base for end in ("estimate", "low", "high"))
    expect(figure(page, "Less the reference")).to_have_text(
        signed(f"{estimate:+.3f}{low:+.3f} to {high:+.3f}")
    )
    own = result["tasks"]["mt_bench"]
    expect(cell(rows_of(page, "By task").last, "Less the reference")).to_contain_text(
        signed(f"{own['low'] - mark:+.2f} to {own['high'] - mark:+.2f}")
    )
    assert "(overall)" in exported(page, "Markdown").decode()
    rows_of(page, "By task").last.get_by_role("link", name="What changed").click()
    expect(figure(page, "Difference")).to_contain_text(signed(f"{own['estimate'] - mark:+.2f}"))
    page.get_by_role("link", name=LONG, exact=True).click()
    expect(page.get_by_role("link", name="on a suite of 2 tasks")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("^(Extend|Stop|Delete)$"))).to_have_count(0)


def test_a_gate_on_each_task_and_a_task_that_failed(page, visit, client):
    tasks = {
        "arc_challenge": {"bank": "plain", "threshold": 0.2},
        "toxicity": {"bank": "judged", "threshold": 3, "lower_is_better": True},
        "<b>broken": {"bank": "sample", "threshold": 0.5},
    }
    id = start_study(client, kind="suite", model=LONG, tasks=tasks)
    client.request("POST", f"/v1/studies/{id}/withdraw", json={"member": "<b>broken", "reason": "<i>no key"})
    feed_study(client, id, lambda _, question: answer(question))
    visit(f"studies/{id}")
    expect(page.get_by_text("The model fails on toxicity.")).to_be_visible()
    rows = rows_of(page, "By task")
    failing, broken, passing = (rows.filter(has_text=name) for name in ("toxicity", "<b>broken", "arc_"))
    expect(rows.first).to_contain_text("toxicity")
    expect(cell(failing, "Gate")).to_have_text("✕ Fails")
    expect(cell(failing, "Needed to pass")).to_have_text("at most 3")
    expect(cell(broken, "Score")).to_have_text("failed")
    expect(page.get_by_text("<b>broken failed: <i>no key")).to_be_visible()
    expect(page.locator("dt", has_text="Overall")).to_have_count(0)
    page.get_by_label("Compare with").select_option(LLAMAS[0])
    expect(page.get_by_text("so there is no overall difference")).to_be_visible()
    page.get_by_label("Compare with").select_option(OTHERS[0])
    expect(cell(failing, "Less the reference")).to_have_text("–")
    expect(cell(passing, "Less the reference")).to_contain_text(" to ")
    # Beside a verdict the line stays the bar, whatever the suite is compared with.
    assert [row.locator("line.mark").count() for row in (passing, failing, broken)] == [1, 1, 0]
    bar = failing.locator("line.mark").get_attribute("x1")
    assert float(bar.removesuffix("%")) == pytest.approx(100 * (3 - 1) / (10 - 1))


def test_a_paired_suite_from_the_form(page, visit, client):
    visit("new-suite")
    page.get_by_label("judged").check()
    expect(page.get_by_label("Width", exact=True)).to_have_value("0.45")
    page.get_by_label("plain").check()
    expect(page.get_by_label("Width", exact=True)).to_have_value("0.05")
    page.get_by_label("Model", exact=True).fill(LONG)
    page.get_by_label("Baseline").fill(LLAMAS[5])
    page.get_by_label("Budget").fill("80")
    button(page, "Start the suite").click()
    scope = {
        "grade": lambda _, question: answer(question.id, 0.4),
        "grade_baseline": lambda _, question: answer(question.id, 0.7),
    }
    exec(page.locator("pre").inner_text(), scope)
    expect(figure(page, "Overall difference")).to_contain_text(
        signed(f"{scope['result'].overall.estimate:.3f}")
    )
    expect(page.locator(".key")).to_contain_text("No difference")
    expect(rows_of(page, "By task").locator("line.mark")).to_have_count(2)
    assert f"{LONG} against {LLAMAS[5]} on a suite" in exported(page, "Report").decode()


def test_a_race_from_the_form_is_stopped_extended_and_won(page, visit, client):
    visit("new-race")
    page.get_by_label("Models").fill("\n".join(LLAMAS))
    page.get_by_label("Bank").select_option("judged")
    expect(page.get_by_label("Tolerance")).to_have_value("0.09")
    button(page, "Start the race").click()
    expect(page.get_by_text("Every model must answer a first round")).to_be_visible()
    id = page.url.rpartition("/")[2]
    feed_study(client, id, race_answer, 40)
    expect(calls(page)).to_have_text("40")
    confirm(page, "Stop", "Stop the race")
    expect(page.get_by_text("There is no winner")).to_be_visible()
    expect(page.locator(".badge.good")).to_have_count(0)
    button(page, "Extend").click()
    page.get_by_label("Budget").fill("2400")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Connect a harness, by giving its runner")).to_be_visible()
    exec(page.locator("pre").inner_text(), scope := {"grade": lambda model, one: race_answer(model, one.id)})
    expect(page.get_by_text(f"Choose {LLAMAS[5]}.")).to_be_visible()
    rows = rows_of(page, "Standings")
    expect(rows.first).to_have_text(re.compile(f"^{LLAMAS[5]}.*✓ best$"))
    for name in LLAMAS[:5]:
        own = scope["result"].models[name]
        expect(rows.filter(has_text=name)).to_contain_text(
            f"{own.estimate:.2f}{own.low:.2f} to {own.high:.2f}{own.out_at}out"
        )
    expect(page.get_by_role("img", name="Of 6 models, 1 remain")).to_be_visible()
    visit("studies?search=JUDGED&kind=race")
    expect(rows_of(page, "Suites and races")).to_have_text([re.compile(f"DecidedChoose {LLAMAS[5]}.")])
    page.get_by_role("link", name="A race of 6 on judged").click()
    page.expects_failures = True
    confirm(page, "Delete", "Delete the race")
    expect(page.get_by_text("The race was deleted.")).to_be_visible()
    assert not list(client.items("/v1/sessions", study=id))


def test_a_suite_names_its_level_in_the_list_and_its_weights_on_its_page(page, visit, client):
    id = start_study(client, kind="suite", model="at-ninety", tasks=TASKS, budget=40, level=0.9)
    overall = feed_study(client, id, lambda _, question: answer(question))["result"]["overall"]
    visit("studies?search=at-ninety")
    expect(rows_of(page, "Suites and races")).to_contain_text(
        "90% interval: {low:.3f} to {high:.3f}".format(**overall)
    )
    page.get_by_role("link", name="at-ninety").click()
    expect(figure(page, "Overall score")).to_contain_text("the tasks' weighted mean")
