"""Grading by keyboard. No person grades here: made-up labels, or openqa's published ones, are replayed."""

import csv
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import faqserve
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.log import recompute
from faqserve.banks.bank import Bank, Cells, Question
from tests.server.quick_server import QuickServer
from tests.servers import run_command
from tests.web.conftest import DESKTOP, PATIENCE_MS, button, exported, figure
from tests.web.test_banks import choose
from tests.web.test_every_view import FAULTS

HEADER = ["id", "prompt", "reference", "reply", "judge", "judge_other"]


def made_up():
    """Rows under `HEADER`, each with a label after it, and the width to grade to."""
    random = np.random.default_rng(0)
    labels = (random.random(200) < 0.7).astype(int)
    judged = np.where(random.random(200) < 0.85, labels, 1)
    rows = [
        [n, f"What is {n} + 1?", n + 1, f"<img src=x onerror=alert(1)> {n + label}", judge, 0.123456, label]
        for n, (label, judge) in enumerate(zip(labels, judged, strict=True))
    ]
    return rows, 0.2


def openqa():
    """The answers that Kamalloo and others had people label, with GPT-4's and BEM's verdicts."""
    if not (folder := os.environ.get("FAQSERVE_OPENQA")):
        pytest.skip("needs FAQSERVE_OPENQA, the folder `data` of github.com/ehsk/OpenQA-eval")

    def read(name):
        with (Path(folder) / f"NQ301_{name}.tsv").open(newline="", encoding="utf-8") as file:
            rows = csv.DictReader(file, delimiter="\t")
            return {(row["Question"].rstrip("?"), row["Model answer"]): row for row in rows}

    gpt4, bem, rows = read("gpt-4"), read("BEM"), []
    for n, (pair, row) in enumerate(read("human").items()):
        verdict = {"Yes": 1, "No": 0}.get(gpt4.get(pair, {}).get("Acceptable?"), "")
        chance = max(p for _, p in json.loads(bem[pair]["BEM probs per gold answer"])) if pair in bem else ""
        gold = bem.get(pair, {}).get("Gold answers", "")
        rows.append([n, pair[0], gold, pair[1], verdict, chance, int(row["Acceptable?"] == "Yes")])
    return rows, 0.1


def begin(server, folder, header, rows, *flags):
    with (folder / "items.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    (folder / "rubric.txt").write_text("Pass an answer that is right.")
    words = ["label", "items.csv", "--rubric", "rubric.txt", "--url", server.url, "--no-wait", "--json"]
    done = run_command(*words, "--draw-seed", 0, *flags, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["id"]


def sit_down(page, server, id, name):
    page.goto(f"{server.url}/#/grade/{id}")
    page.evaluate("sessionStorage.clear(), localStorage.clear()")
    page.reload()
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def in_hand(page):
    """The id of the item on show, once the page takes keys. None if it has none."""
    page.locator(".desk[aria-busy=false]").wait_for()
    return page.evaluate("document.querySelector('.item')?.dataset.item")


@pytest.mark.parametrize("items", [made_up, openqa])
def test_two_tabs_grade_to_a_width_through_a_restart(page, tmp_path, items):
    rows, width = items()
    truth, replies = ({str(row[0]): row[place] for row in rows} for place in (-1, 3))
    page.expects_failures = True
    with QuickServer(tmp_path) as server, page.context.browser.new_page(viewport=DESKTOP) as other:
        other.set_default_timeout(PATIENCE_MS)
        id, received = begin(server, tmp_path, HEADER, [row[:-1] for row in rows], "--width", width), []
        tabs, graded = {"first": page, "second": other}, {}
        other.on("response", lambda response: received.append(response.url))
        for name, tab in tabs.items():
            sit_down(tab, server, id, name)

        skipped = in_hand(page)
        page.keyboard.press("s")
        slipped = in_hand(page)
        page.keyboard.press(str(1 - truth[slipped]))
        following = in_hand(page)
        page.keyboard.press("u")
        expect(page.locator(".item")).to_have_attribute("data-item", slipped)
        page.keyboard.press(str(truth[slipped]))
        graded[slipped] = "first"
        assert in_hand(page) == following
        assert page.evaluate(FAULTS) == []

        restarted = False
        while not (
            page.get_by_text("Nothing is left").count() and other.get_by_text("Nothing is left").count()
        ):
            for name, tab in tabs.items():
                if (item := in_hand(tab)) is None:
                    continue
                assert tab.locator(".sides pre").text_content() == (replies[item] or "(empty)")
                if restarts := len(graded) >= 20 and not restarted:
                    server.kill()
                tab.keyboard.press(str(truth[item]))
                graded[item] = name
                if restarts:
                    expect(tab.get_by_text("This page keeps trying")).to_be_visible()
                    restarted = bool(server.start())
        expect(page.locator(".lead")).to_have_text("You can stop: no more grades are needed.")
        routes = {re.sub(rf".*/v1/|{id}", "", url) for url in received if "/v1/" in url}
        assert restarted and routes == {"access", "labellings//desk", "labellings//grade"}

        with server.client() as client:
            answer, logged = client.request("GET", f"/v1/labellings/{id}"), client.session(id).draws()
        fields = Draw.__slots__
        draws = [Draw.from_dict({name: one[name] for name in fields if name in one}) for one in logged]
        bank = Bank(tuple(map(Question, truth)), (), Cells.from_dense(np.empty((0, len(truth)))))
        settings = faqserve.Session(faqserve.fit(bank), width=width).settings
        assert skipped not in graded
        result = recompute(bank, settings, draws, {item: truth[item] for item in graded})
        assert result.stop_reason == "width" and result.width <= width
        assert answer["result"]["quoted"] == pytest.approx(vars(result.quoted), abs=1e-12)

        page.get_by_role("link", name="See the answer").click()
        expect(figure(page, "The judge is off by")).to_be_visible()
        ends = map(float, figure(page, "95% interval").locator("> span").inner_text().split(" to "))
        assert list(ends) == pytest.approx([result.low, result.high], abs=1e-3)
        assert page.locator("article").count() == answer["disagreed"] > 0
        assert page.evaluate(FAULTS) == []
        table = csv.DictReader(exported(page, "Grades").decode("utf-8-sig").splitlines())
        assert {row["id"]: row["grader"] for row in table if row["status"] == "graded"} == graded
        page.evaluate("location.hash = '#/between-tests'")


def test_a_pair_takes_a_key_for_each_reply_on_a_phone(page, site, tmp_path):
    rows = [[f"Story {n}", "Worth 5", "Worth 2", 3, 3] for n in range(4)]
    id = begin(
        site,
        tmp_path,
        ["prompt", "reply", "baseline_reply", "judge", "baseline_judge"],
        rows,
        "--scale",
        1,
        5,
    )
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    sit_down(page, site, id, "first")
    in_hand(page)
    # The session's own page must not fetch the predictions, which follow the judge's scores.
    asked = []
    page.on("request", note := lambda request: asked.append(request.url))
    with page.expect_response(re.compile(r"/v1/banks/labels-")):
        page.goto(f"{site.url}/#/sessions/{id}")
    page.go_back()
    in_hand(page)
    page.remove_listener("request", note)
    assert not [url for url in asked if "/draws" in url]
    while in_hand(page):
        first, second = (text[-1] for text in page.locator(".sides pre").all_text_contents())
        for key in ("7", "3", "u", first):
            page.keyboard.press(key)
        expect(page.get_by_text("Reply B: grade this one")).to_be_visible()
        assert page.evaluate(FAULTS) == []
        button(page, f"{second} {second}").click()
    page.get_by_role("link", name="Labels").click()
    page.locator(f'a[href="#/labels/{id}"]').click()
    expect(figure(page, "People's difference").locator("> span")).to_have_text(re.compile(r"^3\.0+$"))
    assert page.evaluate(FAULTS) == []


def test_the_form_starts_the_labelling_that_the_command_goes_on_with(page, tmp_path):
    page.expects_failures = True
    rows = [[n, f"Question {n}", f"<b>Reply {n}", 1 + n % 5, n % 5 + 1 if n < 4 else ""] for n in range(60)]
    with (tmp_path / "marks.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["id", "prompt", "said", "judge", "human"], *rows])
    with QuickServer(tmp_path) as server, server.client() as client:
        page.goto(f"{server.url}/#/labels")
        page.get_by_role("link", name="New labelling").click()
        choose(page, "marks.csv", (tmp_path / "marks.csv").read_bytes())
        expect(page.get_by_role("alert")).to_contain_text("give “Column” reply=COLUMN")
        page.get_by_label("Column", exact=True).fill("reply=said")
        expect(page.get_by_role("alert")).to_contain_text("is outside 0 to 1: give the range with “Scale”.")
        page.get_by_label("Scale").fill("1,5")
        expect(page.get_by_text("marks.csv: 60 items, with reply from 'said'")).to_be_visible()
        expect(page.get_by_label("Width")).to_have_value("0.4")
        assert page.evaluate(FAULTS) == [] and not list(client.items("/v1/banks"))

        page.get_by_label("Rubric").fill("Mark how kind it is.")
        page.get_by_label("Threshold").fill("2")
        page.get_by_label("Lower is better").check()
        button(page, "Start labelling").click()
        expect(page.get_by_label("Your name")).to_be_visible()
        words = ["marks.csv", "--column", "reply=said", "--scale", 1, 5, "--at-most", 2, "--url", server.url]
        done = run_command("label", *words, "--no-wait", "--json", cwd=tmp_path)
        found = json.loads(done.stdout)
        assert page.url.endswith(f"#/grade/{found['id']}")
        assert (found["model"], found["width"], found["known_scores"]) == ("marks", None, 4)
        assert (found["rubric"], found["judges"][0]["score"]) == ("Mark how kind it is.", pytest.approx(3))

        page.goto(f"{server.url}/#/new-labelling")
        page.get_by_label("Column", exact=True).fill("reply=said")
        page.get_by_label("Scale").fill("1,5")
        choose(page, "moved.csv", (tmp_path / "marks.csv").read_bytes())
        earlier = page.get_by_role("link", name="have a labelling")
        expect(earlier).to_have_attribute("href", f"#/labels/{found['id']}")
        page.goto("about:blank")
