"""The forms set what the pages show, and the pages explain what they show."""

import csv
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from faqserve.reports.views.study import study_words
from faqserve_client import Observation
from tests.server.samples import add_sample_bank
from tests.web.conftest import button, cell, confirm, exported, figure, rows_of
from tests.web.world import LLAMAS, QWEN, answer, feed, feed_study, judged_scores, plain_scores, start_study


def started(page, client, kind):
    button(page, "Start session" if kind == "session" else f"Start the {kind}").click()
    collection = "sessions" if kind == "session" else "studies"
    page.wait_for_url(f"**/{collection}/*")
    return client.request("GET", f"/v1/{collection}/{page.url.rpartition('/')[2]}")


def fill(page, values):
    for label, value in values.items():
        page.get_by_label(label, exact=True).fill(str(value))


def task(page, name, group="Tasks"):
    return page.get_by_role("group", name=group, exact=True).get_by_label(name, exact=True)


def test_a_suites_gate_from_the_form_fails_on_the_task_that_got_worse(page, visit, client):
    visit("new-suite")
    for name in ("judged", "plain"):
        task(page, name).check()
    page.get_by_label("Gate").select_option("margin")
    expect(page.get_by_label("Width", exact=True)).to_have_value("")
    page.get_by_text("More settings").click()
    fill(page, {"Model": QWEN, "Name": "release 7", "Margin": 0.1, "Weight of plain": 2, "Tags": "a, b"})
    button(page, "Start the suite").click()
    expect(page.get_by_role("alert")).to_contain_text("A margin counts from a reference")
    page.get_by_label("Reference").select_option(LLAMAS[3])
    suite = started(page, client, "suite")
    tasks = suite["settings"]["tasks"]
    # The scales differ, so the margin is a tenth of each.
    bars = judged_scores()[LLAMAS[3]].mean() - 0.9, plain_scores()[LLAMAS[3]].mean() - 0.1
    assert (tasks["judged"]["threshold"], tasks["plain"]["threshold"]) == pytest.approx(bars)
    assert [one["threshold_error"] for one in tasks.values()] == [0, 0]
    assert (tasks["plain"]["weight"], suite["settings"]["tags"]) == (2, ["a", "b"])
    feed_study(client, suite["id"], lambda name, id: answer(id, 0.9 if name == "judged" else 0.1))
    expect(page.locator(".lead")).to_have_text("The model fails on plain.")
    expect(page.get_by_role("heading", level=1)).to_contain_text("release 7")
    expect(figure(page, "Reference")).to_have_text(f"{LLAMAS[3]} with a margin of 0.1")
    expect(rows_of(page, "By task").first).to_contain_text("plain")

    rows_of(page, "By task").first.get_by_role("link", name="What changed").click()
    expect(page.get_by_text("is split across its tasks")).to_be_visible()
    expect(page.get_by_text("Extend the session")).to_have_count(0)
    page.get_by_text("Some replies are missing").click()
    command = page.locator("pre").inner_text().split()
    assert command[:2] == ["faqserve-client", "flips"] and "--send-outputs" in command
    subprocess.run(
        [sys.executable, "-m", "faqserve_client.cli", *command[1:]], check=True, capture_output=True
    )
    page.get_by_role("link", name="Back to the study").click()
    page.wait_for_url(f"**/studies/{suite['id']}")


def test_an_undecided_suite_says_what_would_decide_and_rounds_its_tasks_level(page, visit, client):
    tasks = {name: {"bank": "plain", "threshold": 0.6} for name in "abc"}
    id = start_study(client, kind="suite", model=QWEN, tasks=tasks, budget=30)
    feed_study(client, id, lambda _, question: answer(question))
    visit(f"studies/{id}")
    expect(page.locator(".next")).to_contain_text("To decide, extend it")
    rows_of(page, "By task").first.get_by_role("link").click()
    expect(page.get_by_text("The suite's error rate is split across its tasks")).to_be_visible()
    assert set(re.findall(r"98\.\d+%", page.locator("main").inner_text())) == {"98.33%"}


def test_a_bank_that_is_being_fitted_can_be_ticked_and_is_waited_for(page, visit, client):
    add_sample_bank(client, "slow-fit")

    def still_fitting(route):
        banks = route.fetch().json()
        for bank in banks["items"]:
            bank |= {"status": "fitting", "ready_version": None} if bank["name"] == "slow-fit" else {}
        route.fulfill(json=banks)

    page.route(listing := "**/v1/banks?*", still_fitting)
    visit("new-suite")
    expect(page.get_by_text("Still being fitted")).to_contain_text("slow-fit")
    task(page, "slow-fit").check()
    task(page, "slow-fit", "Lower is better on").check()
    page.get_by_label("Gate").select_option("overall")
    fill(page, {"Model": "patient", "Threshold": 0.3})
    expect(button(page, "Start the suite")).to_be_disabled()
    page.unroute(listing)
    started(page, client, "suite")
    expect(figure(page, "Needed to pass")).to_have_text("at most 0.3")


def test_a_sessions_form_has_a_gate_against_a_reference_and_forgives_a_space(page, visit, client):
    visit("new-session?bank=judged")
    page.get_by_text("More settings").click()
    ids = [f"j{n}" for n in range(50)]
    fill(page, {"Model": "gated", "Parent": f"{LLAMAS[0]} ", "Reference": f" {LLAMAS[1]}", "Margin": 0.5})
    fill(page, {"Seed": 7, "A failed call scores": 1, "Further metrics": "style=0,5\nlength"})
    fill(page, {"Only these questions": "\n".join(ids), "Waves": 4})
    page.get_by_label("Lower is better").check()
    session = started(page, client, "session")
    wanted = {
        "parent": LLAMAS[0],
        "seed": 7,
        "failure_score": 1,
        "subset_size": 50,
        "waves": 4,
        "width": None,
    }
    assert wanted.items() <= session.items()
    assert (session["metrics"]["style"]["scale"], len(session["metrics"])) == ([0, 5], 2)
    expect(figure(page, "Needed to pass")).to_have_text(
        f"at most {judged_scores()[LLAMAS[1]][:50].mean() + 0.5:g}"
    )
    expect(figure(page, "Reference")).to_have_text(f"{LLAMAS[1]} with a margin of 0.5")


def test_the_form_tells_a_parent_a_reference_and_a_baseline_apart(page, visit):
    visit("new-session?bank=plain")
    page.get_by_text("More settings").click()
    roles = {"Parent": "is not compared with", "Reference": "should match", "Baseline": "the same questions"}
    for label, role in roles.items():
        expect(page.get_by_label(label, exact=True)).to_have_accessible_description(re.compile(role))


def test_a_sampled_gate_from_the_form_allows_for_the_references_noise(page, visit, client):
    page.expects_failures = True
    visit("new-session?bank=plain")
    page.get_by_text("More settings").click()
    page.get_by_label("The model samples").check()
    fill(page, {"Model": "noisy", "Reference": "nobody", "Margin": 0.1})
    button(page, "Start session").click()
    expect(page.get_by_role("alert")).to_contain_text("'nobody' is neither a model in the history")
    fill(page, {"Reference": LLAMAS[3]})
    [row] = client.items("/v1/banks/plain/rows", model=LLAMAS[3])
    assert started(page, client, "session")["threshold_error"] == pytest.approx(row["noise"]["weighted"])
    expect(figure(page, "Needed to pass")).to_contain_text("the bar has a standard error")


def test_a_races_form_has_its_name_level_waves_and_cap(page, visit, client):
    visit("new-race")
    page.get_by_label("Bank").select_option("plain")
    page.get_by_text("More settings").click()
    page.get_by_label("Confidence").select_option("0.9")
    fill(page, {"Models": "a\nb", "Name": "heats", "Waves": 5, "Max cost": 2.5})
    race = started(page, client, "race")
    assert (
        race["name"] == "heats"
        and {"level": 0.9, "waves": 5, "max_cost": 2.5}.items() <= race["settings"].items()
    )


def test_extend_forgets_a_refused_value_and_resumes_a_stopped_run_as_it_was(page, visit, client):
    page.expects_failures = True
    session = client.create_session("plain", "paused", width=0.1, seed=0)
    feed(session, 20)
    suite = start_study(
        client, kind="suite", model="paused", tasks={"t": {"bank": "plain"}}, width=0.1, budget=90
    )
    feed_study(client, suite, lambda _, id: answer(id), 20)
    for address, kind in ((f"sessions/{session.id}", "session"), (f"studies/{suite}", "suite")):
        visit(address)
        confirm(page, "Stop", f"Stop the {kind}")
        button(page, "Extend").click()
        page.get_by_label("Budget").fill("3")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Budget counts from the start")
        button(page, "Cancel").click()
        button(page, "Extend").click()
        expect(page.get_by_label("Budget")).to_have_value("")
        button(page, f"Extend the {kind}").click()
        expect(page.get_by_text("● Running")).to_be_visible()
        expect(figure(page, "Width")).to_have_text("0.1")
    expect(figure(page, "Budget")).to_have_text("90")


def test_a_paired_result_names_its_scale_and_a_cap_is_called_a_cap(page, visit, client):
    def priced(skill):
        return lambda question: Observation(answer(question.id, skill), cost=0.01)

    pair = {"baseline": "old", "baseline_score": priced(0.4), "max_cost": 1, "seed": 0}
    visit(f"sessions/{client.evaluate('judged', 'new', priced(0.6), **pair).session_id}")
    expect(figure(page, "Difference")).to_contain_text("the model less the baseline, on a scale of 1 to 10")
    expect(figure(page, "Cost")).to_contain_text("the cap is 1.00; a full run would cost about 8.00")


@pytest.mark.parametrize("twins", [True, False])
def test_an_undecided_race_advises_only_a_model_that_leads_its_table(page, visit, client, twins):
    skills = {"a": 0.2, "b": 0.6, "c": 0.6 if twins else 0.75}
    id = start_study(client, kind="race", bank="plain", models=list(skills), budget=90, load_calls=0)
    feed_study(client, id, lambda model, question: answer(question, skills[model]))
    visit(f"studies/{id}")
    advice = "do not say which of (b and c|c and b)" if twins else "take c"
    expect(page.locator(".next")).to_contain_text(re.compile(advice))
    rows = rows_of(page, "Standings")
    expect(rows.filter(has_text="likeliest best")).to_have_count(0 if twins else 1)
    order = [name.strip() for name in cell(rows, "Model").all_inner_texts()]
    assert order[-1] == "a" and (twins or order[0] == "c")
    assert [row["model"] for row in csv.DictReader(exported(page, "CSV").decode().splitlines())] == order
    assert re.findall(r"^\| (\w) \|", exported(page, "Markdown").decode(), re.MULTILINE) == order
    assert re.findall(r'<tr><td class="words">(\w)</td>', exported(page, "Report").decode())[:3] == order


def test_a_leader_whose_estimate_is_third_is_not_advised(client):
    id = start_study(client, kind="race", bank="plain", models=list("abc"), budget=30, load_calls=0)
    study = feed_study(client, id, lambda _, question: answer(question))
    study["result"] |= {"best": "a", "contenders": list("abc")}
    for name, estimate in zip("abc", (0.5, 0.55, 0.6), strict=True):
        study["result"]["models"][name] |= {"estimate": estimate, "low": 0.1, "high": 0.9, "labels": 10}
    view = study_words(study).view()
    assert [(row.name, row.cells[-1]) for row in view.tables[0].rows] == [(n, "contender") for n in "cba"]
    assert "take" not in view.next_step and "has no clear lead over" in view.detail
