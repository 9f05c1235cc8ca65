"""Every form of a result gives the same verdict, bar, reference and count of calls."""

import csv
import html
import io
import re
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

import faqserve
from faqserve_client._runner.report import Report
from faqserve_client._views.flips import render
from faqserve_client._views.model import code_span, plain, spans
from faqserve_client.cli import app
from tests.server.conftest import one_store
from tests.server.samples import QUESTIONS, add_sample_bank, truth

pytestmark = one_store
QUIET = {"progress": False, "seed": 1}


@pytest.fixture
def client(api):
    with api.client() as connected:
        yield connected


class Model:
    """Counts its calls, which is the figure that every form must give."""

    def __init__(self):
        self.calls = 0

    def scoring(self, score):
        def call(*given):
            self.calls += 1
            return score(*given[:-1], given[-1].id)

        return call


class Case(NamedTuple):
    run: object
    outcome: str | None
    headline: str
    bar: str | None = None
    reference: str | None = None


def session(score=truth, baseline=None, **settings):
    def run(client, model):
        paired = {"baseline": "old", "baseline_score": model.scoring(baseline)} if baseline else {}
        result = client.evaluate("sample", "new", model.scoring(score), **paired, **settings, **QUIET)
        return client.session(result.session_id)

    return run


def suite(tasks, baseline=None, **settings):
    def run(client, model):
        paired = {"baseline": "old", "baseline_score": model.scoring(baseline)} if baseline else {}
        score = model.scoring(lambda task, id: 0.0 if task == "weak" else truth(id))
        named = {name: {"bank": "sample"} | task for name, task in tasks.items()}
        return client.study(
            client.evaluate_suite(named, "new", score, **paired, **settings, **QUIET).study_id
        )

    return run


def race(**settings):
    def run(client, model):
        score = model.scoring(lambda name, id: 0.0 if name == "weak" else truth(id))
        models = settings.get("models", ["weak", "good"])
        result = client.select_best("sample", models, score, budget=settings.get("budget"), **QUIET)
        return client.study(result.study_id)

    return run


GATED = {"threshold": 0.35, "reference": "m1"}
CASES = {
    "a width": Case(session(width=0.3), None, "The score is about 0."),
    "a passed gate": Case(session(**GATED, margin=0.2), "pass", "The model passes", "at least 0.35", "m1"),
    "a failed gate": Case(session(threshold=0.9), "fail", "The model fails", "at least 0.9"),
    "lower is better": Case(
        session(threshold=0.35, tags=["bar:at-most"]),
        "fail",
        "The model fails: the score is above",
        "at most 0.35",
    ),
    "an undecided gate": Case(session(threshold=0.66, budget=20), "undecided", "neither", "at least 0.66"),
    "a pair": Case(session(baseline=lambda id: 0.0, budget=40), None, "new scores higher than old."),
    "a suite": Case(suite({"a": {}, "b": {}}, budget=80), None, "The overall score is about"),
    "a paired suite": Case(suite({"a": {}, "b": {}}, lambda *_: 0.0, budget=80), None, "new scores higher"),
    "a failed task": Case(
        suite({"a": GATED, "weak": GATED}, margin=0.2),
        "fail",
        "The model fails on weak.",
        "at least 0.35",
        "m1",
    ),
    "an overall bar": Case(
        suite({name: {"lower_is_better": True} for name in "ab"}, threshold=0.95),
        *("pass", "The model passes: the overall score is below", "at most 0.95"),
    ),
    "a decided race": Case(race(), "decided", "Choose good."),
    "an undecided race": Case(race(models=["a", "b"], budget=30), "undecided", "There is no winner."),
}


def words_of(text):
    """Without the markup of any form."""
    text = re.sub(r"<(svg|style).*?</\1>", "", text, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]+>|\|", " ", text)).replace("`", "").split())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_all_forms_agree(api, client, case):
    model = Model()
    run = case.run(client, model)
    report, path = Report.of(run, {}), f"/v1/{run.collection}/{run.id}"
    forms = {
        "terminal": CliRunner().invoke(app, [run.noun, "show", run.id, "--url", api.url]).stdout,
        "summary": report.to_markdown(),
        "page": api.http.get(f"{path}/report").raise_for_status().text,
    }
    assert report.view.outcome == case.outcome
    assert report.exit_code == {"fail": 1, "undecided": 3}.get(case.outcome, 0)
    for name, text in forms.items():
        text = words_of(text)
        assert case.headline in text and f"Calls {model.calls:,} " in text, name
        assert case.bar is None or case.bar in text, name
        assert case.reference is None or re.search(
            rf"Reference {case.reference} \(?with a margin of 0.2", text
        )
    assert run.line.startswith(f"{model.calls:,} calls")
    listed = next(one for one in client.items(f"/v1/{run.collection}") if one["id"] == run.id)
    assert listed["view"] == report.info["view"] | {"tables": []}

    export = run.export()
    assert all(case.headline in text for text in (export.to_markdown(), export.to_latex()))
    rows = list(csv.DictReader(io.StringIO(export.to_csv().lstrip("\ufeff"))))
    if "standing" in rows[0]:
        assert [row["model"] for row in rows] == [row.name for row in report.view.tables[0].rows]
        assert sum(int(row["labels"]) for row in rows) == model.calls
        return
    main = rows[-1] if "task" in rows[0] else rows[0]
    assert (main["gate"], main["calls"]) == (case.outcome or "", str(model.calls))
    assert main["reference"] == (case.reference or "")
    assert {f"{row['passes']} {row['threshold']}" for row in rows if row["passes"]} == {case.bar} - {None}


def test_a_passed_gates_regression_report_opens_with_the_gate(client):
    def worse_than_its_reference(question):
        return float(int(question.id[1:]) > 90)

    # The score is so near the bar that some draws would fail it by chance.
    gate = {"threshold": 0.25 - 0.02, "reference": "m1"}
    result = client.evaluate("sample", "new", worse_than_its_reference, **gate, **QUIET)
    view = client.session(result.session_id).flips()["view"]
    assert view["headline"].startswith("The model passes") and "is worse than the reference" in view["detail"]


def test_a_tasks_verdict_is_not_given_as_the_suites(client):
    tasks = {"easy": {"threshold": 0.01}, "near": {"threshold": 0.66}, "weak": {"threshold": 0.05}}
    run = suite({name: task | {"reference": "m1"} for name, task in tasks.items()}, margin=0.2)(
        client, Model()
    )
    easy, near = (client.session(run.sessions[name]) for name in ("easy", "near"))
    report = render([easy.flips()])
    assert "The model passes on this task" in report and "with a margin of 0.2" in report
    assert re.search("The whole suite +The model fails on weak", report)
    assert "98.33% anytime interval" in report and "error rate is split" in report
    assert "ended by its study" in near.line and "by hand" not in Report.of(near, {}).to_text()
    assert "Extend the session" not in render([near.flips()])


def test_a_regression_report_gives_the_gate_on_a_suites_overall_score(client):
    run = suite({name: {"reference": "m1"} for name in "ab"}, threshold=0.1, margin=0.2)(client, Model())
    report = render([client.session(run.sessions["a"]).flips()])
    assert "The model passes: the overall score is above 0.1" in report and "at least 0.1" in report


@pytest.mark.parametrize("reference", [{}, {"reference": "m1"}])
def test_a_wider_margin_is_advised_only_where_there_is_one(client, reference):
    alone = session(threshold=0.66, budget=20, **reference)(client, Model())
    together = suite({"a": reference, "b": reference}, threshold=0.66, budget=20)(client, Model())
    for run in (alone, together):
        advice = Report.of(run, {}).view.next_step
        assert "a larger `--budget`" in advice and ("margin" in advice) == bool(reference)


def test_an_undecided_race_claims_no_lead_among_equals(client):
    run = race(models=["a", "b"], budget=30)(client, Model())
    assert "is level with" in Report.of(run, {}).view.detail and "is level with" in run.export().to_markdown()


def test_an_export_says_that_a_task_is_turned_round(client):
    run = suite({"a": {}, "b": {"lower_is_better": True}}, budget=80)(client, Model())
    assert "turned round" in run.export().to_markdown()


def test_a_bare_result_exports_no_count_of_calls_since_it_may_be_paired(client):
    run = session(baseline=lambda id: 0.0, budget=40)(client, Model())
    frame = faqserve.export(faqserve.Result.from_dict(run.info["result"])).to_frame()
    assert frame["labels"][0] == 40 and frame["calls"].isna().all()


def test_a_suite_that_ends_on_verdicts_does_not_claim_its_width(client):
    run = suite({"near": {"threshold": 0.66}, "far": {"threshold": 0.05}}, task_width=0.25)(client, Model())
    assert run.result.stop_reason == "width" and run.result.tasks["far"].width > 0.25
    assert "width or verdict reached" in run.line


@pytest.mark.parametrize(
    "start",
    [session(width=0.3), session(baseline=lambda id: 0.0, budget=40), suite({"a": {}, "b": {}}, width=0.2)],
)
def test_an_extension_without_a_new_score_changes_nothing(client, start):
    def quoted():
        run.refresh()
        result = run.result
        return getattr(result, "overall", None) or result.quoted, result.verdict, result.earlier

    run = start(client, Model())
    before = quoted()
    # This width holds already, so nothing is asked.
    run.extend(width=0.9, budget=200)
    assert run.finished and quoted() == before
    run.extend(width=0.05)
    run.ask(5)
    run.stop()
    assert quoted() == before and "extended" not in run.info["conclusion"]


def test_a_score_that_comes_after_such_a_stop_makes_it_an_extension(client):
    run = session(width=0.3)(client, Model())
    run.extend(width=0.05)
    asked = run.ask(5)
    run.stop()
    run.tell({question: truth(question.id) for question in asked})
    assert run.result.quoted.interval == "anytime" and len(run.result.earlier) == 1


def test_a_race_keeps_its_winner_through_an_empty_extension(client):
    def score(name, question):
        return truth(question.id) * (name == "good" or question.id != "q7")

    run = client.study(client.select_best("sample", ["good", "near"], score, tolerance=0.3, **QUIET).study_id)
    before = run.result
    run.extend(tolerance=0.001)
    assert not run.finished
    after = run.stop()
    assert (after.decided, after.best, after.tolerance, after.earlier) == (True, before.best, 0.3, ())


def test_the_boards_show_the_most_precise_result_and_rank_no_tiny_session(api, client):
    add_sample_bank(client, "boards")
    client.evaluate("boards", "again", lambda question: truth(question.id), tags=["kept"], **QUIET)
    client.evaluate("boards", "again", lambda question: 1.0, budget=35, **QUIET)
    client.evaluate("boards", "lucky", lambda question: 1.0, budget=2, **QUIET)
    scores = {one["name"]: one["scores"]["boards"] for one in client.items("/v1/scores", bank="boards")}
    exact = sum(truth(f"q{number}") for number in range(QUESTIONS)) / QUESTIONS
    assert scores["again"]["low"] == scores["again"]["high"] == pytest.approx(exact) and "lucky" not in scores
    board = client.request("GET", "/v1/banks/boards/leaderboard")
    assert "lucky" not in [one["name"] for one in board["items"]] and "under 30 scores: 1" in str(
        board["notes"]
    )
    exported = client.request("GET", "/v1/banks/boards/leaderboard/export", params={"search": "KEPT"})
    assert [row[exported["columns"].index("model")] for row in exported["rows"]] == ["again"]


def test_overshooting_is_not_held_against_the_history(client):
    def tell(questions):
        run.tell({question: float(int(question.id[1:]) > QUESTIONS // 2) for question in questions})
        return run.result

    run = client.create_session("sample", "new", seed=1)
    asked = run.ask(QUESTIONS - 2)
    waiting = tell(asked[:40] + asked[41::2])
    assert waiting.labels < waiting.scored and waiting.label_ratio < 1 and waiting.history_helped
    nearly_full = tell(asked[40::2])
    assert nearly_full.label_ratio < 1.05 and nearly_full.history_helped is None


@pytest.mark.parametrize("name", ["plain", "`", "a``b", " padded ", "`a` and `b`", "two\nlines"])
def test_any_name_comes_back_out_of_a_code_span(api, name):
    sentence = f"{code_span(name)} beats {code_span(name)}."
    assert plain(sentence) == f"{name} beats {name}."
    assert [piece for piece, is_code in spans(sentence) if is_code] == [name, name]


def test_scores_that_wait_their_turn_are_not_held_against_a_running_session(client):
    add_sample_bank(client, "waiting")
    running = client.create_session("waiting", "new", budget=QUESTIONS - 1, seed=1)
    asked = running.ask(100)
    # The gap is too wide to be bounded, so the last scores cannot count yet.
    running.tell({one.id: truth(one.id) for one in asked[:40] + asked[60:]})
    found = client.request("GET", f"/v1/sessions/{running.id}")
    [fact] = (one for one in found["view"]["figures"] if one["label"] == "A random sample would take")
    assert found["result"]["scored"] == 80 > found["result"]["labels"]
    assert fact["note"] == f"for the precision of the {found['result']['labels']} calls that count so far"
