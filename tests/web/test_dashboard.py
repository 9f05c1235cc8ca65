import html
import random
import re
import shlex

import pytest
from playwright.sync_api import expect

from faqserve_client._views.formatting import format_figures, format_level, format_share, format_threshold
from tests.server.samples import add_sample_bank, history_csv, truth
from tests.web.conftest import button, calls, exported, figure
from tests.web.world import feed

MARKUP = "<img src=x onerror=alert(1)> it's `$(bold)` -1"


def shown_width(page):
    low, high = map(float, re.findall(r"\d\.\d+", figure(page, "95% (anytime )?interval").inner_text()))
    return high - low


def band_height(page):
    """In pixels, at the right end of the band as it is really painted."""
    return page.evaluate(
        """() => {
          const canvas = document.querySelector("canvas"), { width, height } = canvas;
          const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
          const isFill = (at) => data[at + 3] > 20 && data[at + 3] < 60 && data[at + 2] > data[at] + 100;
          const column = (x) => Array.from({ length: height }, (_, y) => 4 * (y * width + x));
          const filled = Array.from({ length: width }, (_, x) => column(x).filter(isFill).length);
          const heights = filled.filter((pixels) => pixels > 8);
          return [Math.max(...heights), heights.at(-4)];
        }"""
    )


def test_the_band_narrows_while_a_client_runs(page, site, client):
    session = client.create_session("sample", "narrowing", budget=90, seed=1)
    page.goto(f"{site.url}/#/sessions/{session.id}")
    expect(page.get_by_text("nothing can be concluded")).to_be_visible()
    widths = []
    for step in (1, 2, 3):
        for _ in range(6):
            feed(session, 5)
        expect(calls(page)).to_have_text(str(30 * step))
        widths.append(shown_width(page))
    assert (
        widths[0] > widths[1] > widths[2] == pytest.approx(session.result.high - session.result.low, abs=2e-3)
    )
    widest, last = band_height(page)
    assert last < widest / 2
    expect(page.get_by_text("Budget spent")).to_be_visible()
    expect(page.get_by_text("quote this interval")).to_be_visible()
    expect(page.get_by_role("group", name="By group")).to_contain_text("even")
    expect(page.get_by_role("group", name="Questions")).to_contain_text("What is")
    for name, start in (("Report", "<!doctype html>"), ("Draws", "index")):
        assert exported(page, name).decode("utf-8-sig").lower().startswith(start)


def test_a_running_session_shows_its_anytime_interval_and_its_cost(page, site, client):
    session = client.create_session("sample", "quoted", seed=0)
    feed(session, 30)
    result = session.result
    anytime = f"{result.anytime_low:.3f} to {result.anytime_high:.3f}"
    page.goto(f"{site.url}/#/sessions/{session.id}")
    expect(calls(page)).to_have_text("30")
    assert figure(page, "95% anytime interval").text_content() == anytime
    assert figure(page, "Calls").text_content() == "3025% of a full run: 30 of 120 questions"
    yardstick = figure(page, "A random sample would take").text_content()
    assert f"{result.random_labels / 30:.2f} times as many" in yardstick
    assert (
        f"{result.low:.3f} to {result.high:.3f}" not in page.get_by_role("region", name="Result").inner_text()
    )
    feed(session, 90)
    expect(figure(page, "95% interval")).to_have_text("exactevery question was asked")


def test_a_width_stop_shows_its_verdict_and_counts_every_score(page, site, client):
    session = client.create_session("sample", "judged", baseline="worse", width=0.5, seed=0)
    ids = [question.id for question in session.ask(60)]
    session.tell(dict.fromkeys(ids, 1), dict.fromkeys(ids, 0))
    page.goto(f"{site.url}/#/sessions/{session.id}")
    expect(page.get_by_text("Width reached")).to_be_visible()
    assert page.get_by_text("Above 0", exact=False).and_(page.locator(".badge")).count() == 1
    expect(page.get_by_text(f"{len(ids)} of 120 questions")).to_be_visible()
    assert page.get_by_text("too late").count() == 0


def test_the_dashboard_writes_figures_as_python_does(page, site):
    cases = [
        [0.5681, 0.6666, [0, 1], None],
        [0.56342, 0.7, [0, 1], 0.5634],
        [0.5, 0.55996, [0, 1], 0.56],
        [0.50001, 0.50003, [0, 1], None],
        [-1e-16, 0.2, [0, 1], 1e-14],
        [61.26, 70.01, [0, 100], 61.251],
    ]
    shares = [0, 0.0004, 0.0258, 0.655001, 0.9996, 1]
    page.goto(site.url)
    written = page.evaluate(
        """async ([cases, shares]) => {
          const { bar, confidence, interval, share } = await import("./web/format.js");
          const both = ([low, high, scale, at]) => [interval({ low, high }, scale, at), bar(at ?? 0, scale)];
          return [...cases.flatMap(both), ...shares.map(share), ...[0.95, 0.9999999].map(confidence)];
        }""",
        [cases, shares],
    )
    in_python = []
    for low, high, scale, threshold in cases:
        figures = format_figures(None, low, high, scale, threshold=threshold, digits=3)
        in_python += [f"{figures.low} to {figures.high}", format_threshold(threshold or 0, scale)]
    in_python += [*map(format_share, shares), *map(format_level, (0.95, 0.9999999))]
    expected = ["0.568 to 0.667", "0", "0.56342 to 0.70000", "0.5634", "0.50000 to 0.55996", "0.56"]
    expected += ["0.50001 to 0.50003", "0", "0.000 to 0.200", "0", "61.3 to 70.0", "61.251"]
    expected += ["0%", "under 0.1%", "2.6%", "66%", "99.9%", "100%", "95%", "99.99999%"]
    assert written == in_python == expected


def test_it_reconnects_after_a_restart(page, site, client):
    page.expects_failures = True
    session = client.create_session("sample", "interrupted")
    feed(session, 10)
    page.goto(f"{site.url}/#/sessions/{session.id}")
    expect(calls(page)).to_have_text("10")
    site.kill()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    site.start()
    expect(page.get_by_text("● Running")).to_be_visible()
    feed(session, 10)
    expect(calls(page)).to_have_text("20")


def test_a_stop_by_keyboard_quotes_the_anytime_interval(page, site, client):
    session = client.create_session("sample", "stopped-early")
    feed(session, 20)
    page.goto(f"{site.url}/#/sessions/{session.id}")
    button(page, "Export").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(button(page, "Stop")).to_be_focused()
    assert not client.session(session.id).finished
    page.keyboard.press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Stopped by hand", exact=True)).to_be_visible()
    expect(figure(page, "95% anytime interval")).to_contain_text(" to ")
    assert client.session(session.id).result.stop_reason == "stopped"


def test_a_session_starts_from_the_form_and_markup_stays_text(page, site, client):
    page.goto(f"{site.url}/#/new-session?bank=sample")
    page.get_by_label("Model", exact=True).fill(MARKUP)
    page.get_by_label("Width").fill("0.2")
    expect(page.get_by_text("A width of 0.2 should take about")).to_be_visible()
    page.get_by_role("button", name="Start session").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP} on sample")
    snippet = page.locator("pre").inner_text()
    page.get_by_label("What scores the questions").select_option("Inspect")
    expect(page.locator("pre")).to_contain_text("faqserve-client inspect")
    assert shlex.split(page.locator("pre").inner_text())[-2:] == ["--model", MARKUP]
    exec(snippet, {"grade": lambda question: truth(question.id)})
    expect(page.get_by_text("Width reached")).to_be_visible()
    report = site.http.get(f"/v1/sessions/{page.url.rpartition('/')[2]}/report").text
    assert "<img" not in report and "&lt;img" in report
    for view in ("sessions", "leaderboard/sample", "scores?search=img"):
        page.goto(f"{site.url}/#/{view}")
        expect(page.get_by_role("table")).to_contain_text(MARKUP)
        assert page.locator("main img").count() == 0
    assert "script-src 'self';" in site.http.get("/").headers["content-security-policy"]


def test_the_list_is_live_and_its_filters_are_in_the_address(page, site, client):
    page.goto(f"{site.url}/#/sessions")
    page.get_by_label("Model").fill("needle")
    expect(page.get_by_text("No session matches")).to_be_visible()
    client.create_session("sample", "a-needle")
    client.create_session("sample", "hay")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.reload()
    expect(page.locator("tbody tr")).to_have_text([re.compile("a-needle")])


def test_the_leaderboard_marks_the_models_whose_intervals_overlap(page, site, client):
    add_sample_bank(client, "board")
    result = client.evaluate(
        "board", "step-1", score=lambda question: float(int(question.id[1:]) >= 54), budget=60, seed=0
    )
    means = [row["mean"] for row in client.items("/v1/banks/board/rows")]
    tied = sum(result.low <= mean <= result.high for mean in means)
    assert 0 < tied < len(means)
    page.goto(f"{site.url}/#/leaderboard/board")
    expect(page.get_by_role("img", name="cannot be told apart")).to_have_count(tied)
    [entry] = [entry for entry in client.items("/v1/banks/board/leaderboard") if entry["name"] == "step-1"]
    assert entry["best_rank"] == 1 + sum(mean > result.high for mean in means)
    assert entry["worst_rank"] == entry["best_rank"] + tied
    page.get_by_label("View").select_option("Over time")
    expect(page.get_by_role("img", name="by date")).to_be_visible()
    client.add_bank("board", ("other.csv", history_csv(questions=50)), replace=True)
    expect(page.get_by_text("Sessions left out")).to_be_visible()


def test_unknown_addresses_say_so(page, site):
    page.expects_failures = True
    page.goto(f"{site.url}/#/sessions/nothing")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()
    page.goto(f"{site.url}/#/nowhere")
    expect(page.get_by_role("heading", name="There is no such page")).to_be_visible()


def test_a_sampled_session_from_the_form_to_its_cost_cap(page, site, client):
    page.goto(f"{site.url}/#/new-session?bank=sample")
    page.get_by_label("Model", exact=True).fill("warm")
    page.get_by_label("Width").fill("")
    page.get_by_text("More settings").click()
    page.get_by_label("The model samples").check()
    page.get_by_label("Max cost").fill("3")
    page.get_by_role("button", name="Start session").click()
    page.wait_for_url("**/#/sessions/*")
    path, coin = "/v1/sessions/" + page.url.rpartition("/")[2], random.Random(0)
    turn = client.request("POST", f"{path}/ask")
    while turn["session"]["status"] == "running":
        told = [
            {"draw": one["draw"], "score": coin.random() < 0.7, "cost": 0.01, "tokens": 10}
            for one in turn["questions"]
        ]
        turn = client.request("POST", f"{path}/tell", json={"observations": told, "ask": 64})
    expect(page.get_by_text("Cost cap reached")).to_be_visible()
    assert figure(page, "Expected score").text_content() == f"{turn['session']['result']['estimate']:.3f}"
    assert figure(page, "Calls").text_content() == "3002.5 full runs: 300 on 120 questions"
    assert figure(page, "Cost").text_content() == "3.00the cap is 3.00; a full run would cost about 1.20"
    assert figure(page, "Tokens").text_content() == "3,000"
    expect(page.get_by_role("group", name="By group")).to_contain_text("even")
    report = site.http.get(f"{path}/report").text
    for text in (page.locator("main").inner_text(), report):
        assert "model's expected score" in html.unescape(text) and "about 1.20" in text
        assert not re.search(r"\bexact\b|score of a full run|full run on this bank", text)
    page.goto(f"{site.url}/#/sessions")
    expect(page.get_by_role("row", name="warm")).to_contain_text(
        re.compile(r"Expected score.*2.5 full runs.*3.003,000")
    )
