"""One bank's leaderboard, and models by tasks."""

import csv
import re

import pytest
from playwright.sync_api import expect

from faqserve_client._views.model import plain
from faqserve_client.formats.identity import judged_metric
from tests.server.samples import add_sample_bank
from tests.web.conftest import button, calls, cell, exported, rows_of
from tests.web.world import LLAMAS, OTHERS, QWEN, answer, judged_scores, plain_scores


@pytest.fixture(scope="session")
def crowded(site):
    """A copy of `plain` on which only these tests run, and the result of their one session."""
    with site.client() as client:
        client.add_bank("crowded", ("plain.faqbank", site.http.get("/v1/banks/plain/export").content))
        return client.evaluate("crowded", QWEN, lambda question: answer(question.id, 0.5), budget=60, seed=0)


def test_a_filter_hides_no_tie(page, visit, crowded):
    ties = sum(crowded.low <= scores.mean() <= crowded.high for scores in plain_scores().values())
    visit("leaderboard/crowded?search=QWEN+")
    expect(rows_of(page, "Leaderboard")).to_have_count(1)
    expect(page.locator(".lead")).to_contain_text(f"from {ties} other models.")
    expect(page.get_by_text(f"The table hides {ties} of those.")).to_be_visible()
    expect(page.get_by_label("Average")).to_have_count(0)
    assert [row["model"] for row in csv.DictReader(exported(page, "CSV").decode().splitlines())] == [QWEN]


def test_an_entry_counts_the_calls_that_its_session_does(page, visit, client):
    add_sample_bank(client, "counted")
    session = client.create_session("counted", "counted", seed=0)
    ids = [question.id for question in session.ask(50)]
    # The scores behind the one that is held back are paid for, and not yet in the estimate.
    session.tell({id: answer(id) for id in ids[:40] + ids[41:]})
    assert session.result.labels == 40
    visit("leaderboard/counted")
    page.get_by_role("link", name="49 asked").click()
    expect(calls(page)).to_have_text("49")


def test_a_chosen_model_is_shown_wherever_it_ranks(page, visit, crowded):
    worst = min(OTHERS, key=lambda name: plain_scores()[name].sum())
    visit(f"leaderboard/crowded?chosen={worst}&average=macro")
    expect(page.get_by_role("button", pressed=True)).to_have_text(worst)
    expect(rows_of(page, "Leaderboard")).to_have_count(101)
    button(page, "Show more").click()
    page.reload()
    expect(rows_of(page, "Leaderboard")).to_have_count(131)


def test_over_time_has_names_dates_a_key_and_the_undated(page, visit, client, crowded):
    page.add_init_script(
        """window.written = [];
        const { fillText } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
          written.push(text);
          fillText.call(this, text, ...place);
        };"""
    )
    page.goto("about:blank")
    visit("leaderboard/crowded?view=time")
    expect(page.get_by_text("The chart lacks 124 models without a date")).to_be_visible()
    expect(page.locator(".key")).to_contain_text("A full run")
    dates = cell(rows_of(page, "Leaderboard"), "Date").all_inner_texts()
    assert dates[1] == "2024-10-27" and dates[6:8] == ["2024-01-01", "none"]
    for text in ("Llama-3.1-70B-Instruct", "Llama-3.3-70B-Instruct", "2024-"):
        page.wait_for_function("(part) => written.some((text) => text.startsWith(part))", arg=text)

    # One date alone would give the axis no scale.
    client.add_bank("years", ("history.csv", b"model,date,a,b\nold,2023-01-09,0,0\nnew,2027-01-04,1,0\n"))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("about:blank")
    visit("leaderboard/years?view=time")
    page.wait_for_function("() => new Set(written.filter((text) => text.endsWith('-01-01'))).size > 1")
    page.goto("about:blank")
    client.request("DELETE", "/v1/banks/years")


def test_macro_is_offered_with_groups(page, visit, client):
    client.add_bank(
        "uneven",
        ("history.csv", b"model,a,b,c,d\nm,1,0,0,0\n"),
        questions=("questions.csv", b"question,group\na,few\nb,many\nc,many\nd,many\n"),
    )
    visit("leaderboard/uneven")
    expect(cell(rows_of(page, "Leaderboard"), "Score")).to_have_text("0.250")
    expect(page.locator(".lead")).to_have_text("m is the only model here so far.")
    page.get_by_label("Average").select_option("macro")
    expect(cell(rows_of(page, "Leaderboard"), "Score")).to_have_text("0.500")
    assert b",m,0.5," in exported(page, "CSV")


def test_models_by_tasks_sorts_and_exports_what_it_shows(page, visit, client, site, crowded):
    # Other tests' gates on `judged` say that lower is better.
    client.add_bank("marks", ("judged.faqbank", site.http.get("/v1/banks/judged/export").content))
    add_sample_bank(client, "macro-run")
    macro = client.evaluate("macro-run", LLAMAS[0], lambda one: answer(one.id), budget=40, average="macro")
    visit("scores?search=meta-llama/")
    rows = rows_of(page, "Models by tasks")
    button(page, "marks").click()
    expect(page.locator(".lead")).to_contain_text(f"On marks, {LLAMAS[5]} scores highest")
    expect(cell(rows, "Model")).to_have_text(LLAMAS[::-1])
    page.keyboard.press("Enter")
    expect(page.locator("th[aria-sort=ascending]")).to_contain_text("marks")
    expect(cell(rows, "Model")).to_have_text(LLAMAS)
    mark, share = judged_scores()[LLAMAS[0]].mean(), plain_scores()[LLAMAS[0]].mean()
    expect(cell(rows.first, "marks")).to_have_text(f"{mark:.2f}exact")
    expect(cell(rows.first, "macro-run (macro)")).to_contain_text(f"{macro.low:.3f} to {macro.high:.3f}")
    expect(cell(rows, "crowded").locator("strong")).to_have_text([f"{plain_scores()[LLAMAS[5]].mean():.3f}"])
    table = list(csv.DictReader(exported(page, "CSV").decode().splitlines()))
    assert list(dict.fromkeys(row["model"] for row in table)) == LLAMAS
    first = {row["task"]: float(row["low"]) for row in table if row["model"] == LLAMAS[0]}
    expected = {"marks": mark, "crowded": share, "plain": share, "macro-run (macro)": macro.low}
    # Other tests add banks that have this model too.
    assert {task: first[task] for task in expected} == pytest.approx(expected)
    assert f"({macro.low:.3f} to {macro.high:.3f})" in exported(page, "Markdown").decode()
    page.get_by_label("Models", exact=True).fill("qwen")
    expect(cell(rows, "crowded")).to_have_text([re.compile(f"{crowded.low:.3f} to {crowded.high:.3f}")])
    cell(rows, "crowded").get_by_role("link").click()
    page.wait_for_url(f"**/sessions/{crowded.session_id}")


def test_a_models_short_session_neither_hides_its_run_with_a_hole_nor_counts_as_a_rival(page, visit, client):
    marks = ["7"] * 99
    rows = [["model", *(f"h{n}" for n in range(100))], ["holed", *marks, ""], ["weak", *["1"] * 100]]
    client.add_bank("holed", ("marks.csv", "\n".join(map(",".join, rows)).encode()), scale=(1, 10))
    short = client.evaluate("holed", "holed", lambda _: 7, budget=30, seed=0)
    assert 1 < short.low < 6.9
    visit("scores?search=holed")
    # The missing mark lies from 1 to 10, so the mean lies from (693 + 1) / 100 to (693 + 10) / 100.
    expect(cell(rows_of(page, "Models by tasks"), "holed")).to_contain_text("6.94 to 7.03")
    visit("leaderboard/holed")
    expect(page.locator(".lead")).to_contain_text("of 3 results: it cannot be told apart from 1 other result")


def test_the_lowest_ranks_first_where_a_run_says_that_lower_is_better(page, visit, client):
    client.add_bank("toxic", ("marks.csv", b"model,a,b\nrude,1,1\nkind,0,0\n"))
    visit("leaderboard/toxic")
    models = cell(rows_of(page, "Leaderboard"), "Model")
    expect(models).to_have_text(["rude", "kind"])
    client.evaluate("toxic", "middling", lambda one: one.id == "a", threshold=0.5, tags=["bar:at-most"])
    page.reload()
    expect(models).to_have_text(["kind", "middling", "rude"])
    expect(cell(rows_of(page, "Leaderboard"), "Rank")).to_have_text(["1", "2", "3"])
    board = client.request("GET", "/v1/banks/toxic/leaderboard")
    expect(page.locator(".lead")).to_have_text(plain(board["items"][1]["sentence"]))
    assert "Lower scores are better" in exported(page, "Markdown").decode()
    page.get_by_label("Best is").select_option("false")
    expect(models).to_have_text(["rude", "middling", "kind"])
    assert next(csv.DictReader(exported(page, "CSV").decode().splitlines()))["model"] == "rude"
    visit("scores")
    page.get_by_label("Sort by").select_option("toxic")
    expect(page.locator(".lead")).to_contain_text("On toxic, kind scores lowest, which is best")
    expect(cell(rows_of(page, "Models by tasks").first, "Model")).to_have_text("kind")
    expect(cell(rows_of(page, "Models by tasks"), "toxic").locator("strong")).to_have_text(["0.000"])


def test_each_judge_has_a_board_of_its_own(page, visit, client):
    client.add_bank("essays", ("marks.csv", b"model,a,b\nold,1,0\n"))
    for model, judge in (("first", "kind"), ("second", "kind"), ("third", "harsh")):
        tags = [f"metric:{judged_metric(judge, '0')}"]
        client.evaluate("essays", model, lambda one, model=model: model == "first", tags=tags)
    visit("leaderboard/essays")
    models = cell(rows_of(page, "Leaderboard"), "Model")
    expect(models).to_have_text(["first", "second"])
    expect(page.get_by_text("These are the figures of the judge kind.")).to_be_visible()
    page.get_by_label("Scores").select_option("not judged")
    expect(models).to_have_text(["old"])
    page.get_by_label("Scores").select_option(judged_metric("harsh", "0"))
    rows_of(page, "Leaderboard").get_by_role("link").click()
    expect(page.locator(".lead")).to_have_text("The judged score is 0.000.")
