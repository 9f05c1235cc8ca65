"""Uploading, replacing, rolling back and deleting banks, and the catalogue."""

import bz2
import gzip
import io
import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from faqserve.banks.archive import dump_bank
from faqserve.banks.bank import PublishedFactors
from faqserve.banks.reading import read_bank
from faqserve.tables.sources import Upload
from faqserve_client.formats.sniffing import log_kind
from tests.catalog import conftest as catalog
from tests.server.samples import add_sample_bank, history_csv, questions_csv
from tests.web.conftest import button, cell, confirm, expect_whole_charts, exported, figure, rows_of
from tests.web.world import LLAMAS, feed, judged_scores, start_study

CASES = Path(__file__).parents[1] / "cases"
LOG = json.dumps({"results": {"gsm8k": {"acc": 1}}, "config": {"model_args": "api_key=sk-secret"}}).encode()

cache, mirror, pulling = catalog.cache, catalog.mirror, catalog.client


def choose(page, name, content, place=0):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").nth(place).set_input_files(file)


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, own in members.items():
            archive.writestr(name, own)
    return content.getvalue()


def test_a_log_is_refused_before_any_request(page, visit):
    disguised = {
        "history.csv": LOG,
        "sorted.json": json.dumps({"config": {"model_args": "sk-secret"}, "lm_eval_version": "0.4"}).encode(),
        "wide.json": LOG.decode().encode("utf-16"),
        "packed.gz": gzip.compress(LOG),
        "packed.zip": zipped(**{"scores.txt": LOG}),
        "renamed.xlsx": zipped(**{"header.json": b"{}"}),
        "closed.json.bz2": bz2.compress(LOG),
    }
    for address, place, names in (
        ("upload", 0, disguised),
        ("upload?bank=sample", 1, ["history.csv"]),
        ("analyses/compare", 0, ["packed.gz"]),
    ):
        visit(address)
        for name in names:
            choose(page, name, disguised[name], place)
            expect(page.get_by_role("alert")).to_have_text(re.compile(f"^{name} is.*log.*nothing was sent"))
    assert [request.url for request in page.sent if request.method != "GET"] == []


def test_the_browser_tells_logs_from_tables_as_python_does(page, visit):
    files = [path for path in sorted(CASES.rglob("*.*")) if path.suffix in (".json", ".jsonl", ".csv")]
    named = [(name, path) for path in files for name in (path.name, "renamed")]
    expected = ["log" if log_kind(name, path.read_bytes()) else "table" for name, path in named]
    assert {"log", "table"} == set(expected)
    tables = [gzip.compress(history_csv()), zipped(**{"a.csv": history_csv()}), bz2.compress(history_csv())]
    given = [(name, path.read_bytes()) for name, path in named] + [("a.csv.bz2", own) for own in tables]
    visit("banks")
    found = page.evaluate(
        """async (files) => {
          const { kindOf } = await import("./web/logs.js");
          const bytes = (text) => Uint8Array.from(text, (sign) => sign.charCodeAt(0));
          return Promise.all(files.map(([name, text]) => kindOf(name, new Blob([bytes(text)]))));
        }""",
        [(name, content.decode("latin-1")) for name, content in given],
    )
    assert found == expected + ["table"] * len(tables)


def test_a_file_is_corrected_previewed_fitted_and_backtested(page, visit, client, tmp_path):
    page.expects_failures = True
    visit("upload")
    (file := tmp_path / "Corrected.csv").write_text("model,q1,q2\na,1,0\nb,1,1.5\n")
    page.locator("input[type=file]").first.set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("^Corrected.csv, line 3"))
    expect(button(page, "Save the bank")).to_be_disabled()
    assert page.locator("input[type=file]").first.input_value() == ""
    file.write_text(history_csv(models=130, questions=40).decode().replace(",", ";"))
    page.locator("input[type=file]").first.set_input_files(file)
    preview = page.get_by_role("region", name="How the files were read")
    expect(preview).to_contain_text(re.compile('separator ";".*the first 100 of 130'))
    button(page, "Show more").click()
    expect(rows_of(page, "Models")).to_have_count(130)
    choose(page, "<b>questions.csv", questions_csv(40), 1)
    expect(figure(page, "Questions")).to_have_text("4040 with text")
    button(page, "Remove <b>questions.csv").click()
    expect(figure(page, "Questions")).to_have_text("400 with text")
    file.write_text("what is saved is what was previewed")
    button(page, "Save the bank").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("corrected")
    expect(page.get_by_role("region", name="Hardest questions")).to_contain_text("q0")
    assert client.bank("corrected")["models"] == 130


def test_a_backtest_takes_the_typed_width_and_shows_its_options(page, visit, client):
    client.add_bank("tried", ("history.csv", history_csv(models=3, questions=40)))
    visit("banks/tried")
    page.get_by_label("Width").fill("0.31")
    expect(figure(page, "Share of a full run")).to_contain_text("a width of 0.31")
    button(page, "Run a backtest").click()
    expect(figure(page, "Width")).to_have_text("0.31")
    report = page.frame_locator("iframe")
    expect(report.locator(".finding")).to_contain_text("0.31")
    expect(report.get_by_text("“random” is a plain random sample")).to_be_visible()
    # No budget here reaches 30 labels, so a chart of label ratios would be empty.
    expect(report.locator("svg").first).to_contain_text("Mean width")
    expect(report.locator("svg").first).not_to_contain_text("Label ratio")
    expect(report.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    # An emulated scheme would reach into the frame, and hide the one that the page hands down.
    page.emulate_media(color_scheme="null")
    page.get_by_label("Theme").select_option("dark")
    expect(report.locator("body")).to_have_css("background-color", "rgb(26, 30, 37)")
    page.get_by_label("Theme").select_option("system")
    page.set_viewport_size({"width": 360, "height": 740})
    expect(report.locator("svg").first).to_be_hidden()
    expect_whole_charts(report)
    confirm(page, "Delete", "Delete the job")
    expect(page.get_by_role("heading", level=1)).to_have_text("tried")
    assert not list(client.items("/v1/jobs", bank="tried", kind="backtest"))


def test_the_name_follows_the_file_and_no_bank_is_added_to_unasked(page, visit, client):
    add_sample_bank(client, "taken")
    visit("upload")
    script = """([name, text]) => {
      const data = new DataTransfer();
      data.items.add(new File([text], name));
      return data;
    }"""
    dropped = page.evaluate_handle(script, ["first.csv", history_csv().decode()])
    page.get_by_text("History", exact=True).dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_label("Name")).to_have_value("first")
    choose(page, "taken.csv", history_csv(models=2, first=20))
    expect(page.get_by_label("Name")).to_have_value("taken")
    expect(figure(page, "Models")).to_have_text("2")
    expect(button(page, "Save the bank")).to_be_disabled()
    page.get_by_label("This bank exists").select_option("append")
    expect(figure(page, "Models")).to_have_text("102 new")
    expect(rows_of(page, "Models").filter(has_text="New")).to_have_text(
        [re.compile("^m20"), re.compile("^m21")]
    )
    page.get_by_label("Name").fill("meanwhile")
    expect(button(page, "Save the bank")).to_be_enabled()
    add_sample_bank(client, "meanwhile")
    button(page, "Save the bank").click()
    expect(page.get_by_label("This bank exists")).to_have_value("")
    assert client.bank("meanwhile")["version"] == client.bank("taken")["version"] == 1


def test_a_bank_is_replaced_rolled_back_and_deleted(page, visit, client, site):
    marks = b"model,a,b,c\nkept,1,10,7\nlost,2,3,4\n"
    client.add_bank("changing", ("marks.csv", marks), scale=(1, 10))
    visit("banks/changing")
    page.get_by_role("link", name="Replace").click()
    choose(page, "other.csv", b"model,a,b\nkept,1,10\n")
    expect(page.get_by_text("The files lack 1 model of the bank: lost.")).to_be_visible()
    button(page, "Replace the bank").click()
    expect(page.get_by_text("The new version lacks 1 model and 1 question")).to_contain_text(
        "Version 1 keeps all of that, so you can roll back."
    )
    expect(figure(page, "Questions")).to_have_text("2scored from 1 to 10")
    page.get_by_role("link", name="Version 1").click()
    expect(page.get_by_text("This is an old version. The latest is version 2.")).to_be_visible()
    expect(page.get_by_role("link", name="New session")).to_have_count(0)
    assert exported(page, "Scores, wide") == marks
    button(page, "Roll back to version 1").first.click()
    button(page, "Roll back").click()
    expect(page.get_by_text("Version 3 is a copy of version 1.")).to_be_visible()
    expect(rows_of(page, "Models")).to_have_text(["lost33.00", "kept36.00"])
    first = site.http.get("/v1/banks/changing/export", params={"version": 1}).content
    assert exported(page, "Whole bank") == first
    assert exported(page, "Scores, Parquet").startswith(b"PAR1")
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("removes 3 versions")
    page.expects_failures = True
    button(page, "Delete the bank").click()
    expect(page.get_by_text("The bank was deleted.")).to_be_visible()
    assert site.http.get("/v1/banks/changing").status_code == 404


def test_a_banks_page_lists_its_models_and_reads_out_its_settings(page, visit, client):
    visit("banks/judged")
    page.get_by_label("Find a model").fill("3.1-8b ")
    expect(cell(rows_of(page, "Models"), "Score")).to_have_text([f"{judged_scores()[LLAMAS[2]].mean():.2f}"])
    settings = {"task": "gsm8k", "num_fewshot": 0, "fewshot_seed": None, "chat_template": True}
    settings |= {"prompt_template": "0123456789ab", "conditions": {"max_tokens": 256}}
    client.add_bank("recorded", questions=("questions.csv", questions_csv(5)), settings=settings)
    visit("banks/recorded")
    expect(page.get_by_role("region", name="How the scores were made").locator("dt, dd")).to_have_text(
        [
            *("Task", "gsm8k", "Examples in a prompt", "0", "Chat template", "yes"),
            *("Generation and grading", "max tokens 256"),
        ]
    )


def test_errors_are_reworded_and_users_text_is_not(page, visit):
    shown = {
        "score: Field required; fixed: Field required": "Score is needed; Fixed is needed.",
        "body.budget: Input should be a valid integer": "Budget must be a whole number.",
        "body.tags.0: String should have at most 200 characters": "Tags must have at most 200 characters.",
        "my scores.csv, line 2: give --scale": "my scores.csv, line 2: give “Scale”.",
        "options.level: Input should be less than 1": "Confidence must be less than 1.",
        "9 designs are too many: lower max_levels": "9 designs are too many: lower “Max levels”.",
        "task 'max_cost' needs max_cost": "Task 'max_cost' needs “Max cost”.",
    }
    visit("banks")
    script = "async (details) => details.map((await import('./web/errors.js')).inPlainWords)"
    assert page.evaluate(script, list(shown)) == list(shown.values())


def test_the_catalogue_is_searched_and_pulled_from(page, pulling, mirror):
    page.goto(f"{pulling.url}/#/catalogue")
    expect(page.locator("main section")).to_have_count(len(list(pulling.items("/v1/catalog"))))
    page.get_by_label("Task").fill("swe_bench_verified")
    entry = page.get_by_role("region", name=catalog.AGENTS)
    expect(page.locator("main section")).to_have_count(1)
    expect(figure(page, "Licence")).to_have_text("MIT")
    assert not mirror.asked
    mirror.answer = lambda path, content: (404, {"Content-Length": 0}, b"")
    entry.get_by_role("button", name="Pull").click()
    expect(entry.get_by_role("alert")).to_contain_text("responses.jsonl")
    mirror.answer = None
    entry.get_by_role("button", name="Pull").click()
    entry.get_by_role("link", name=f"public.{catalog.AGENTS}").click()
    expect(figure(page, "Models")).to_contain_text("12")
    expect(page.get_by_text("This public history guides runs")).to_be_visible()
    expect(figure(page, "Licence")).to_have_text("MIT")
    page.goto(f"{pulling.url}/#/scores")
    expect(page.get_by_text("No model has a score yet")).to_be_visible()
    page.goto("about:blank")


def test_an_upload_shows_one_hole_the_bank_it_borrows_from_and_why_it_was_not_saved(page, visit, client):
    page.expects_failures = True
    history = history_csv(models=130, questions=40).decode()
    visit("upload")
    choose(page, "borrower.csv", (history.rstrip().rpartition(",")[0] + ",\n").encode())
    choose(page, "questions.csv", questions_csv(40), 1)
    expect(figure(page, "Questions")).to_have_text("4040 with text")
    expect(figure(page, "Holes")).to_have_text("under 0.1%5,199 scores are there")
    page.get_by_label("Borrow from").select_option("judged")
    button(page, "Save the bank").click()
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.get_by_label("Borrow from").select_option("sample")
    button(page, "Save the bank").click()
    page.get_by_role("link", name="Add history").click()
    expect(page.get_by_label("Borrow from").locator(":checked")).to_have_text("sample, as before")
    assert client.bank("borrower")["donor"] == "sample"


@pytest.mark.parametrize(
    ("link", "save"), [("Add history", "Add to the bank"), ("Replace", "Replace the bank")]
)
def test_a_form_left_open_does_not_bring_back_a_deleted_bank(page, visit, client, site, link, save):
    client.add_bank("fleeting", ("marks.csv", b"model,a,b\nfirst,1,0\n"))
    visit("banks/fleeting")
    page.get_by_role("link", name=link).click()
    choose(page, "more.csv", b"model,a,b\nsecond,1,1\n")
    expect(button(page, save)).to_be_enabled()
    page.expects_failures = True
    client.request("DELETE", "/v1/banks/fleeting")
    button(page, save).click()
    expect(page.get_by_text("There is no bank 'fleeting'.")).to_be_visible()
    assert site.http.get("/v1/banks/fleeting").status_code == 404


def test_a_busy_dialog_offers_no_cancel_that_would_not_cancel(page, visit, client):
    client.add_bank("held", ("marks.csv", b"model,a,b\nfirst,1,0\n"))
    visit("banks/held")
    held = []
    page.route(
        "**/v1/banks/held", lambda one: held.append(one) if one.request.method == "DELETE" else one.fallback()
    )
    with page.expect_request(lambda request: request.method == "DELETE"):
        confirm(page, "Delete", "Delete the bank")
    expect(button(page, "Cancel")).to_be_disabled()
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_contain_text("too late to cancel")
    page.expects_failures = True
    held[0].fallback()
    expect(page.get_by_text("The bank was deleted.")).to_be_visible()


def wide_table(scores):
    lines = [["model", *(f"w{n}" for n in range(scores.shape[1]))]]
    lines += [[f"m{place}", *map(str, row)] for place, row in enumerate(scores)]
    return "history.csv", "\n".join(map(",".join, lines)).encode()


def test_a_bank_borrows_without_a_file_and_shows_how_little_matches(page, visit, client):
    ids = ["q0", "q1", "q2", *(f"own{n}" for n in range(297))]
    client.add_bank("mostly-new", questions=("questions.csv", "\n".join(["question", *ids]).encode()))
    visit("banks/mostly-new")
    button(page, "Borrow a history").click()
    page.get_by_label("Borrow from").select_option("sample")
    button(page, "Borrow").click()
    match = "3 of 300 questions match the borrowed history"
    expect(page.get_by_role("region", name="Borrowed history")).to_contain_text(match)
    expect(page.locator(".lead")).to_contain_text("matches 3 of its 300 questions")
    visit("banks")
    expect(rows_of(page, "Banks").filter(has_text="mostly-new")).to_contain_text("borrows for 3 of 300")
    visit("new-session?bank=mostly-new")
    expect(page.get_by_text(match)).to_be_visible()
    expect(page.get_by_text("This plan does not allow for the borrowed history.")).to_be_visible()
    visit(f"sessions/{client.create_session('mostly-new', 'm', budget=5).id}")
    expect(figure(page, "Borrowed history")).to_contain_text(match)


def test_a_history_in_the_wrong_order_is_warned_of(page, visit, client):
    scores = catalog.simulated_scores(40, 400, seed=5)
    client.add_bank("reversed", wide_table(scores[:30, ::-1]))
    client.add_bank("upright", wide_table(scores[30:]))
    visit("upload?bank=upright")
    page.get_by_label("Borrow from").select_option("reversed")
    button(page, "Add to the bank").click()
    expect(page.get_by_role("region", name="Borrowed history")).to_contain_text("another order")
    expect(page.locator(".lead")).to_contain_text("10 models, with a borrowed one, will choose")


def test_a_published_fit_is_not_shown_as_no_models(page, visit, client):
    bank = read_bank([], questions=Upload("questions.csv", questions_csv(40)))
    rng = np.random.default_rng(0)
    factors = PublishedFactors(*(rng.normal(size=(count, 2)).astype(np.float32) for count in (30, 40)))
    source = {"catalog": {"name": "fit-only", "source": "an/owner", "licence": "MIT", "citation": "None"}}
    client.add_bank("fit-only", ("b.faqbank", dump_bank(replace(bank, factors=factors, settings=source))))
    visit("banks/fit-only")
    expect(figure(page, "History")).to_contain_text("published without the models' scores")
    expect(figure(page, "Models")).to_have_count(0)
    visit("banks")
    expect(cell(rows_of(page, "Banks").filter(has_text="fit-only"), "Models")).to_have_text("a fit")


def test_replace_names_its_losses_before_anything_is_saved(page, visit, client):
    files = {"questions": ("questions.csv", questions_csv()), "donor": "sample"}
    client.add_bank("losing", ("history.csv", history_csv()), **files)
    client.create_session("losing", "under way", budget=5)
    visit("upload?bank=losing&change=replace")
    choose(page, "fewer.csv", history_csv(models=6, questions=100))
    preview = page.get_by_role("region", name="How the files were read")
    for loss in ("2 models, 20 questions, 100 questions' texts", "1 running session", "no longer borrows"):
        expect(preview).to_contain_text(loss)
    page.get_by_label("Borrow from").select_option("sample")
    expect(preview).to_contain_text("100 questions' texts")
    expect(preview).not_to_contain_text("no longer borrows")
    assert client.bank("losing")["version"] == 1


def test_a_suite_holds_up_the_deletion_of_its_bank_and_then_offers_no_extension(page, visit, client):
    page.expects_failures = True
    add_sample_bank(client, "doomed")
    tasks = {"gone": {"bank": "doomed"}, "kept": {"bank": "sample"}}
    id = start_study(client, kind="suite", name="nightly", model="m", tasks=tasks, budget=20)
    visit("banks/doomed")
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("A running one must be stopped first.")
    page.get_by_role("link", name="Open nightly to stop it").click()
    confirm(page, "Stop", "Stop the suite")
    expect(button(page, "Extend")).to_be_visible()
    client.request("DELETE", "/v1/banks/doomed")
    page.reload()
    expect(page.get_by_text("doomed was deleted, so this run cannot be extended")).to_be_visible()
    expect(button(page, "Extend")).to_have_count(0)
    expect(page.get_by_text("--extend")).to_have_count(0)
    expect(rows_of(page, "By task").get_by_role("link")).to_have_text(["kept"])
    assert client.study(id).info["deleted"] == ["gone"]


def test_each_export_of_a_bank_has_a_name_of_its_own(page, visit):
    visit("banks/judged")
    button(page, "Export").click()
    names = []
    for offered in page.locator(".downloads button").all():
        with page.expect_download() as download:
            offered.click()
        names.append(download.value.suggested_filename)
    assert len(set(names)) == len(names) == 5


def test_a_row_with_holes_is_topped_up_from_the_banks_page(page, visit, client):
    visit("upload")
    choose(page, "patchy.csv", b"model,q0,q1,q2\nwhole,1,0,1\npatchy,1,,\n")
    page.get_by_text("How the scores were made").click()
    page.get_by_label("Task").fill("sums")
    button(page, "Save the bank").click()
    expect(figure(page, "Task")).to_have_text("sums")
    expect(page.get_by_role("button", name="Top up")).to_have_count(1)
    button(page, "Top up patchy").click()
    page.wait_for_url("**/sessions/*")
    feed(client.session(page.url.rpartition("/")[2]), 10)
    expect(page.locator(".lead")).to_contain_text("filled in questions that patchy lacks")
