"""A session's page after its finish, its form, and the list."""

import html
import re

import pytest
from playwright.sync_api import expect

from tests.server.samples import add_sample_bank, truth
from tests.web.conftest import button, calls, cell, confirm, exported, figure, rows_of
from tests.web.world import LLAMAS, LONG, QWEN, answer, feed


def test_a_watched_session_shows_all_that_comes_after_its_finish(page, visit, client):
    add_sample_bank(client, "late")
    session = client.create_session("late", LONG, threshold=0.1, add_to_history=True, seed=0)
    ids = [question.id for question in session.ask(30)]
    visit(f"sessions/{session.id}")
    expect(figure(page, "Joined the history")).to_contain_text("once it has finished")
    session.tell({id: truth(id) for id in ids[:20]})
    expect(figure(page, "Calls")).to_contain_text("20 of 120")
    assert session.finished
    # The scores behind one that never comes cannot count.
    session.tell({id: truth(id) for id in ids[20:24] + ids[25:]})
    expect(figure(page, "Calls")).to_contain_text("29 of 120")
    expect(figure(page, "Not in the estimate")).to_have_text("5 scores they came too late to count")
    expect(page.locator(".badge", has_text="Too late to count")).to_have_count(5)
    expect(figure(page, "Joined the history")).to_have_text(re.compile(r"Yes, in version \d of the bank"))
    session.extend(budget=60)
    expect(page.get_by_text("● Running")).to_be_visible()


def test_the_button_extends_a_session_and_the_page_follows_it(page, visit, client):
    page.expects_failures = True
    first = client.evaluate("judged", QWEN, lambda question: answer(question.id), budget=40, seed=0)
    visit(f"sessions/{first.session_id}")
    confirm(page, "Extend", "Extend the session")
    expect(page.get_by_role("alert")).to_contain_text("at least one new limit")
    page.get_by_label("Budget").fill("30")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Budget counts from the start, so it must be over 40.")
    page.get_by_label("Budget").fill("90")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Connect a harness, by giving its runner")).to_be_visible()
    exec(page.locator("pre").inner_text(), scope := {"grade": lambda question: answer(question.id)})
    last = scope["result"]
    expect(figure(page, "95% interval")).to_contain_text(f"{last.low:.2f} to {last.high:.2f}")
    expect(figure(page, "Before an extension")).to_have_text(
        f"{first.low:.2f} to {first.high:.2f} at 40 calls"
    )
    confirm(page, "Delete", "Delete the session")
    expect(page.get_by_text("The session was deleted.")).to_be_visible()
    assert first.session_id not in [one["id"] for one in client.items("/v1/sessions")]


def test_money_further_metrics_and_what_the_history_did(page, visit, client, runs):
    result = client.request("GET", f"/v1/{runs.priced}")["result"]
    visit(runs.priced)
    expect(figure(page, "Cost")).to_have_text(
        f"{0.004 * result['scored']:.3f}a full run would cost about 0.800"
    )
    judge = result["metrics"]["judge"]
    expect(rows_of(page, "Further metrics")).to_have_text(
        [f"judge{judge['estimate']:.2f}{judge['low']:.2f} to {judge['high']:.2f}"]
    )
    expect(page.get_by_text("The interval is about a full run on this bank")).to_be_visible()
    # These answers have nothing to do with the questions' ease, and the next ones follow it.
    expect(figure(page, "History")).to_contain_text(re.compile("did not help.*about as well"))
    expect(figure(page, "Joined the history")).to_contain_text("No")
    expect(page.get_by_role("region", name="By group")).to_have_count(0)
    helped = client.evaluate(
        "plain", "typical", lambda question: int(question.id[1:]) > 90, budget=60, seed=0
    )
    visit(f"sessions/{helped.session_id}")
    expect(figure(page, "History")).to_contain_text("own history helped.")
    expect(figure(page, "A random sample would take")).to_contain_text(
        f"{helped.random_labels}{helped.label_ratio:.2f} times as many"
    )


def test_a_paired_session_names_its_baseline_and_marks_zero(page, visit, client, runs):
    groups = client.request("GET", f"/v1/{runs.paired}/groups")["items"]
    visit(runs.paired)
    expect(page.get_by_text(f"{LONG} scores lower than {LLAMAS[5]}.")).to_be_visible()
    differences = [f"{group['estimate']:.3f}".replace("-", "−") for group in groups]
    expect(cell(rows_of(page, "By group"), "Difference")).to_have_text(differences)
    expect(rows_of(page, "By group").locator("line.mark")).to_have_count(2)
    expect(page.locator(".key")).to_contain_text("No difference")
    report = html.unescape(exported(page, "Report").decode())
    assert f"<h1>{LONG} against {LLAMAS[5]} on sample</h1>" in report and ">no difference<" in report


@pytest.mark.parametrize(("tags", "headline"), [([], "passes"), (["bar:at-most"], "fails")])
def test_a_gate_says_which_way_it_points(page, visit, client, tags, headline):
    result = client.evaluate(
        "judged", "gated", lambda question: answer(question.id), threshold=3, tags=tags, seed=0
    )
    visit(f"sessions/{result.session_id}")
    expect(page.get_by_text(f"The model {headline}: the score is above 3, and must be")).to_be_visible()
    expect(page.locator(".badge.bad")).to_have_count(len(tags))


def started(page, client):
    button(page, "Start session").click()
    page.wait_for_url("**/#/sessions/*")
    return client.session(page.url.rpartition("/")[2]).info


def test_the_form_follows_the_banks_scale_groups_and_finished_sessions(page, visit, client, runs):
    visit("new-session?bank=sample")
    width = page.get_by_label("Width")
    expect(width).to_have_value("0.05")
    page.get_by_text("More settings").click()
    page.get_by_label("Average").select_option("macro")
    width.fill("0.1")
    page.get_by_label("Parent").fill("m1")
    page.get_by_label("Bank", exact=True).select_option("plain")
    expect(width).to_have_value("0.1")
    page.get_by_label("Bank", exact=True).select_option("judged")
    expect(width).to_have_value("0.45")
    expect(page.get_by_label("Average")).to_have_count(0)
    for parent in (QWEN, LLAMAS[0]):
        expect(page.locator(f'#parents option[value="{parent}"]')).to_have_count(1)
    page.get_by_label("Model", exact=True).fill("on-marks")
    info = started(page, client)
    assert (info["bank"], info["width"], info["average"], info["parent"]) == (
        "judged",
        0.45,
        "weighted",
        None,
    )


def test_a_gate_from_the_form_gets_no_width_unasked(page, visit, client):
    page.expects_failures = True
    visit("new-session?bank=judged")
    page.get_by_label("Threshold").fill("6")
    expect(page.get_by_label("Width")).to_have_value("")
    page.get_by_label("Width").fill("1")
    expect(page.get_by_text("may end the run before there is a verdict")).to_be_visible()
    page.get_by_label("Width").fill("")
    page.get_by_label("Lower is better").check()
    page.get_by_label("Model", exact=True).fill("  ")
    button(page, "Start session").click()
    expect(page.get_by_role("alert")).to_have_text("Model must not be blank.")
    page.get_by_label("Model", exact=True).fill(QWEN)
    page.get_by_text("More settings").click()
    page.get_by_label("Baseline").fill(f"{QWEN} ")
    button(page, "Start session").click()
    expect(page.get_by_role("alert")).to_contain_text("The baseline is the model itself")
    page.get_by_label("Baseline").fill("")
    info = started(page, client)
    assert (info["threshold"], info["width"], info["tags"]) == (6, None, ["bar:at-most"])


def test_the_planner_follows_a_budget_and_a_baseline(page, visit, client):
    def planned(**wanted):
        return client.request("GET", "/v1/banks/judged/plan", params=wanted)["plan"]

    visit("new-session?bank=judged")
    plan = page.get_by_role("status")
    expect(plan.first).to_contain_text("A width of 0.45 should take")
    page.get_by_label("Budget").fill("50")
    expect(plan.first).to_contain_text("A budget of 50 is 12% of a full run")
    page.get_by_label("Width").fill("0.45")
    expect(plan.first).to_contain_text(f"which takes about {planned(width=0.45)['median']}.")
    page.get_by_label("Budget").fill("")
    page.get_by_text("More settings").click()
    page.get_by_label("Baseline").fill(LLAMAS[0])
    expect(plan.first).to_contain_text("Both models answer each question")
    expect(plan.first).to_have_text(planned(width=0.45, paired=True)["sentence"])


def test_a_search_finds_baselines_accents_and_parts_of_tags(page, visit, client):
    client.create_session("sample", "Élan-7B", tags=["Release-Candidate-4"])
    client.create_session("sample", "challenger", baseline="mistralai/Mixtral-8x22B")
    visit("sessions")
    for field, typed, found in (
        ("Model", "élan ", "Élan-7B"),
        ("Model", "8X22b", "challenger against"),
        ("Model", "ELAN", "Élan-7B"),
        ("Model", "%", None),
        ("Tag", "candidate", "Élan-7B"),
    ):
        page.get_by_label("Model").fill("")
        page.get_by_label(field).fill(typed)
        expect(rows_of(page, "Sessions")).to_have_text([re.compile(found)] if found else [])


def test_back_returns_to_the_same_page_and_place(page, visit, client):
    sessions = [client.create_session("sample", f"paged-{number:02}") for number in range(75)]
    feed(sessions[0], 3)
    visit("sessions?search=paged")
    button(page, "Older").click()
    expect(rows_of(page, "Sessions")).to_have_count(25)
    last = page.get_by_role("link", name="paged-00")
    last.click()
    expect(calls(page)).to_have_text("3")
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(rows_of(page, "Sessions")).to_have_count(25)
    expect(last).to_be_in_viewport()
    page.get_by_label("Model").fill("paged-7")
    expect(rows_of(page, "Sessions")).to_have_count(5)


def test_a_download_that_fails_says_so(page, visit, client):
    page.expects_failures = True
    session = client.create_session("sample", "gone")
    page.route("**/events?*", lambda route: None)
    visit(f"sessions/{session.id}")
    button(page, "Export").click()
    client.request("DELETE", f"/v1/sessions/{session.id}")
    button(page, "Report").click()
    # The page behind the dialog keeps asking about the calls in flight, and soon has an alert of its own.
    alert = page.get_by_role("dialog").get_by_role("alert")
    expect(alert).to_have_text(re.compile("There is no session.* Nothing was saved."))


def test_an_exact_score_is_not_rounded_onto_its_threshold(page, visit, client):
    client.add_bank("close", ("history.csv", b"model,a,b\nreference,0.6,0.6\n"))
    id = client.evaluate("close", "close", lambda _: 0.5998, threshold=0.6, seed=0).session_id
    visit(f"sessions/{id}")
    expect(page.get_by_text("The model fails: the score is below 0.6,")).to_be_visible()
    expect(figure(page, "Score")).to_have_text("0.5998")
    visit("sessions?bank=close")
    expect(cell(rows_of(page, "Sessions"), "Estimate")).to_have_text("0.5998Score")
    visit(f"changes/{id}?reference=reference")
    expect(figure(page, "Difference")).to_have_text("−0.0002exact")


def test_the_form_says_what_its_plan_leaves_out_and_that_a_cap_ends_the_run(page, visit):
    visit("new-session?bank=judged")
    page.get_by_label("Parent").fill(LLAMAS[0])
    page.get_by_text("More settings").click()
    page.get_by_label("Max cost").fill("3")
    expect(page.get_by_text("This plan does not allow for the parent or the cost cap.")).to_be_visible()
    page.get_by_label("Width").fill("")
    stopping = page.get_by_role("region", name="When to stop")
    expect(stopping).to_contain_text("until it reaches the cost cap")
    expect(stopping).not_to_contain_text(re.compile("this is a full run|This plan|0.95 means"))
    page.get_by_label("Threshold").fill("6")
    expect(stopping).to_contain_text("The cost cap may end the run before there is a verdict")
