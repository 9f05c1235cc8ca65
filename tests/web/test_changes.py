"""The regression report, and retiring questions."""

import re

from playwright.sync_api import expect

from tests.server.samples import add_sample_bank
from tests.web.conftest import button, exported, figure, rows_of
from tests.web.world import LLAMAS, LONG, add_regression, answer, child_answer


def test_a_regression_shows_where_it_broke_with_both_replies(page, visit, client):
    id = add_regression(client, "regressed")
    report = client.request("GET", f"/v1/sessions/{id}/flips")
    asked = [draw["question"] for draw in client.session(id).draws()]
    gains = [child_answer(question) - answer(question, 0.7) for question in asked]
    visit(f"sessions/{id}")
    page.get_by_role("link", name="What changed").click()
    expect(page.locator(".lead")).to_contain_text("The model got worse")
    shares = {end: f"{100 * share:.1f}%" for end, share in report["worse"].items()}
    expect(figure(page, "Got worse")).to_have_text(
        "{estimate}of all 300 questions; 95% interval {low} to {high}".format(**shares)
    )
    expect(rows_of(page, "By group").filter(has=page.locator(".badge"))).to_have_text(
        [re.compile("^college_algebra.*worse")]
    )
    expect(page.get_by_text(f"{gains.count(-1)} got worse and {gains.count(1)} better")).to_be_visible()
    first, flip = page.get_by_role("article").first, report["questions"][0]
    expect(first).to_contain_text(f"doc_id {flip['question'][1:]}")
    expect(first).to_contain_text(f"<b>Question {flip['question'][1:]}</b>")
    replies = first.locator("pre")
    expect(replies).to_have_text(["Answer: C", re.compile(f"<script>alert..{flip['question']}")])
    left, right = (reply.bounding_box() for reply in replies.all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    ends = "{low:.3f} and {high:.3f}".format(**report["difference"])
    expect(
        page.get_by_text(f"lies between {ends.replace('-', '−')}. It is worse on 1 group.")
    ).to_be_visible()
    markdown = exported(page, "Markdown").decode()
    assert "| Group |" in markdown and "college_algebra" in markdown and ends.replace("and", "to") in markdown

    button(first, f"Retire {flip['question']}").click()
    button(page.get_by_role("dialog"), "Retire").click()
    expect(first.get_by_text("Retired", exact=True)).to_be_visible()
    assert client.bank("regressed")["questions"] == 299
    page.get_by_label("Show").select_option("better")
    expect(page.get_by_role("article")).to_have_count(gains.count(1))
    page.get_by_label("Better is").select_option("true")
    expect(page.locator(".lead")).to_have_text("The model got better.")


def test_a_reference_is_chosen_afterwards_on_marks_without_groups(page, visit, client):
    result = client.evaluate("judged", LONG, lambda question: answer(question.id), budget=60, seed=0)
    visit(f"changes/{result.session_id}")
    expect(page.get_by_role("heading", name="Choose a reference")).to_be_visible()
    page.get_by_label("Reference").select_option(LLAMAS[0])
    [row] = client.items("/v1/banks/judged/rows", model=LLAMAS[0])
    expect(figure(page, "Difference")).to_contain_text(
        f"{result.low - row['mean']:+.2f} to {result.high - row['mean']:+.2f}"
    )
    expect(page.get_by_text("Some replies are missing")).to_be_visible()
    expect(page.get_by_role("region", name="By group")).to_have_count(0)


def test_questions_are_retired_and_restored_on_a_banks_page(page, visit, client):
    add_sample_bank(client, "pruned")
    visit("banks/pruned")
    for number in (17, 101):
        page.get_by_label("Find a question").fill(f"is {number} +")
        expect(rows_of(page, "Questions")).to_have_text([re.compile(f"q{number}")])
        page.get_by_role("checkbox").check()
    button(page, "Retire 2 questions").click()
    button(page, "Retire").click()
    expect(figure(page, "Questions")).to_contain_text("118")
    expect(rows_of(page, "Retired questions")).to_have_text([re.compile("q17"), re.compile("q101")])
    button(page, "Restore q17").click()
    expect(figure(page, "Questions")).to_contain_text("119")
    assert [question["id"] for question in client.items("/v1/banks/pruned/retired")] == ["q101"]


def test_a_deleted_reference_is_named_and_another_can_be_chosen(page, visit, client, site):
    page.expects_failures = True
    old, new = (
        client.evaluate(
            "plain", name, lambda question: answer(question.id), budget=30, seed=0, reference=other
        )
        for name, other in (("short-lived", None), ("successor", "short-lived"))
    )
    client.request("DELETE", f"/v1/sessions/{old.session_id}")
    assert site.http.get(f"/v1/sessions/{new.session_id}/flips").status_code == 404
    visit(f"changes/{new.session_id}")
    expect(page.get_by_role("alert")).to_contain_text(
        "'short-lived', which this session is compared with, have"
    )
    page.get_by_label("Reference").select_option(LLAMAS[0])
    expect(figure(page, "Difference")).to_be_visible()
