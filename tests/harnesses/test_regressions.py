"""From lm-eval's own logs to a gate and its report, and a benchmark that changes meanwhile."""

import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import faqserve
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.reading import inspect_bank
from faqserve.cli.main import app
from faqserve_client import InputError, InvalidRequestError, Observation
from faqserve_client._replies.logged import replies_in
from faqserve_client._views.flips import render
from faqserve_client.formats.identity import lm_eval_questions
from faqserve_client.formats.lm_eval_answers import answer_in
from faqserve_client.harnesses.lm_eval import LmEvalTask
from tests.harnesses.conftest import json_lines
from tests.harnesses.lm_eval_tasks import _docs, full_run, scripted, write_tasks
from tests.harnesses.test_lm_eval import folder as folder

NASTY = "```\n</pre></details><script>alert(1)</script> @someone ![x](http://127.0.0.1/x) \x1b[2J |"


@pytest.fixture
def manage(server):
    def run(*words):
        return CliRunner().invoke(app, [*map(str, words), "--url", server.url], catch_exceptions=False)

    return run


def rows_in(logs):
    return [json.loads(line) for line in next(logs.rglob("samples*")).read_text().splitlines()]


@pytest.mark.parametrize("metric", ["acc", "acc_norm"])
def test_the_log_and_the_adapter_give_lm_evals_margins(
    server, client, manage, bank, folder, tmp_path, metric
):
    full_run(scripted(), "pick", folder, tmp_path)
    wanted = []
    for row in rows_in(tmp_path):
        lengths = [len(choice) if metric == "acc_norm" else 1 for choice in row["doc"]["choices"]]
        values = [float(own[0]) / length for own, length in zip(row["filtered_resps"], lengths, strict=True)]
        wanted.append(values.pop(row["doc"]["answer"]) - max(values))
    read = faqserve.read_bank(tmp_path, metric=metric)
    assert read.margins["scripted"] == pytest.approx(wanted, abs=1e-5)
    manage("bank", "add", bank, tmp_path, "--metric", metric)
    report = LmEvalTask("pick", include_path=folder).evaluate(
        scripted(),
        name="same",
        url=server.url,
        bank=bank,
        not_worse_than="scripted",
        margin=0.3,
        add_to_history=True,
    )
    assert report.session["parent"] == report.session["reference"] == "scripted"
    draws = [draw for draw in client.session(report.session_id).draws() if draw["score"] is not None]
    assert [draw["margin"] for draw in draws] == pytest.approx(
        [wanted[read.question_positions[d["question"]]] for d in draws]
    )
    assert [row["has_margins"] for row in client.items(f"/v1/banks/{bank}/rows")] == [True, True]


@pytest.mark.parametrize(
    ("target", "choices", "score", "answer"),
    [
        ("blue", ["red", "green", "blue"], 0, ("red", -4)),
        ("[1, 2]", ["red", "green", "blue"], 0, ("red", -1)),
        ([0, 1], ["red", "green", "blue"], 1, ("red", 4)),
        ("0", ["5", "7", "0"], 0, ("5", -4)),
        ("unclear", ["red", "green", "blue"], 0, ("red", -1)),
    ],
)
def test_targets_in_their_several_spellings(target, choices, score, answer):
    row = {"arguments": [("?", f" {choice}") for choice in choices], "target": target, "acc": score}
    assert answer_in(row | {"resps": [[(-1, False)], [(-2, False)], [(-5, False)]]}, "acc") == answer
    assert answer_in(row | {"resps": [[("nan", False)]] * 3}, "acc") == (None, None)


def test_replies_come_from_local_logs_and_reach_the_server_only_when_sent(
    server, client, manage, command, bank, folder, tmp_path
):
    logs, other = tmp_path / "logs", tmp_path / "other"
    full_run(scripted(), "write", folder, logs)
    full_run(scripted("third"), "write", folder, other)
    manage("bank", "add", bank, logs, "--metric", "exact_match", "--filter", "flexible")
    before = {row["doc_id"]: row["resps"][0][0] for row in rows_in(logs)}
    child = scripted(reply=lambda request: f"it is {int(request.doc['sum']) + request.doc_id % 2}")
    files = [tmp_path / "report.md", tmp_path / "report.html"]
    id = (
        LmEvalTask("write", include_path=folder)
        .evaluate(child, name="child", url=server.url, bank=bank, parent="scripted", report=files)
        .session_id
    )

    def replies(report):
        return {flip["doc_id"]: (flip["reference_output"], flip["output"]) for flip in report["questions"]}

    flipped = [n for n, reply in before.items() if (reply == f"so {n + 1}") != (n % 2 == 0)]
    wanted = {n: (before[n], f"it is {n + 1 + n % 2}") for n in flipped}
    assert replies(json.loads(command("flips", id, "--json").stdout)) == wanted and wanted
    assert all(reply in file.read_text() for file in files for reply in wanted[flipped[0]])
    assert set(replies(client.session(id).flips()).values()) == {(None, None)}

    shutil.move(logs, moved := tmp_path / "moved")
    gone = command("flips", id)
    assert "its logs are gone" in gone.stderr and "were not found" in gone.stdout and gone.exit_code == 0
    with pytest.raises(InputError, match="another run"):
        command("flips", id, "--reference-logs", other)
    with pytest.raises(InputError, match="no such file"):
        command("flips", id, "--reference-logs", logs)
    command("flips", id, "--reference-logs", tmp_path, "--send-outputs")
    assert moved.exists() and replies(client.session(id).flips()) == wanted


def test_a_nan_likelihood_in_a_log_gets_a_warning_and_no_margin(folder, tmp_path):
    full_run(scripted(), "pick_few", folder, tmp_path)
    rows = rows_in(tmp_path)
    rows[2]["resps"][1][0][0] = "nan"
    next(tmp_path.rglob("samples*")).write_bytes(json_lines(rows))
    read = inspect_bank([tmp_path], logs=LogChoice(metric="acc"))
    assert np.flatnonzero(np.isnan(read.bank.margins["scripted"])).tolist() == [2]
    assert any(f"NaN for {read.bank.questions[2].id!r}" in warning for warning in read.warnings)


def test_the_order_of_a_rows_keys_does_not_matter():
    asked = {f"gen_args_{n}": {"arg_0": "?", "arg_1": f" choice {n}"} for n in range(12)}
    row = {"arguments": asked, "resps": [[(-abs(n - 2), False)] for n in range(12)], "target": "2", "acc": 1}
    assert answer_in(json.loads(json.dumps(row, sort_keys=True)), "acc") == ("choice 2", 1)


def test_replies_are_found_in_the_logs_of_early_releases(tmp_path):
    docs = [{"question": f"{n} plus one"} for n in range(3)]
    blocks = [
        {"doc_id": n, "doc": doc, "resps": [[f"so {n + 1}"]], "exact_match": score}
        for score in (0, 1)
        for n, doc in enumerate(docs)
    ]
    (tmp_path / "pretrained__old_sums.jsonl").write_text(json.dumps(blocks, indent=2))
    (results := tmp_path / "results.json").write_text(json.dumps({"results": {"sums": {}}}))
    wanted = {question.id: f"so {n + 1}" for n, question in enumerate(lm_eval_questions("sums", docs))}
    for path in tmp_path, results:
        assert replies_in(path, dict.fromkeys(wanted, 0), "exact_match,strict") == wanted


def test_a_session_that_no_runner_began_reads_logs_by_the_banks_metric(
    client, manage, command, bank, folder, tmp_path
):
    full_run(scripted(), "pick", folder, tmp_path)
    rows = [row | {"acc": 1 - row["acc_norm"]} for row in rows_in(tmp_path)]
    next(tmp_path.rglob("samples*")).write_bytes(json_lines(rows))
    manage("bank", "add", bank, tmp_path, "--metric", "acc_norm")
    ids = faqserve.read_bank(tmp_path, metric="acc_norm").question_positions
    turned = {id: 1 - row["acc_norm"] for id, row in zip(ids, rows, strict=True)}
    result = client.evaluate(
        bank, "new", lambda asked: turned[asked.id], reference="scripted", progress=False
    )
    flips = json.loads(command("flips", result.session_id, "--json").stdout)["questions"]
    assert len(flips) == len(ids) and all(flip["reference_output"] for flip in flips)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_names_and_replies_stay_text_and_have_a_limit(server, client, bank):
    name = "<img src=x> `|` [a](b)"
    questions = json_lines({"id": f"<b>{n}", "text": NASTY, "group": f"<i>{n % 2}|"} for n in range(6))
    client.add_bank(bank, questions=("questions.jsonl", questions))
    result = client.evaluate(
        bank,
        name,
        lambda question: Observation(0, output=NASTY + "x" * 50_000 + "the end"),
        baseline=f"{name}2",
        baseline_score=lambda question: Observation(1, output=NASTY),
        send_outputs=True,
        progress=False,
    )
    report = client.session(result.session_id).flips()
    assert all(
        19_000 < len(flip["output"]) <= 20_000 and flip["output"].endswith("the end")
        for flip in report["questions"]
    )
    path = f"/v1/sessions/{result.session_id}"
    html, markdown = (client.download(f"{path}/flips", format=form).decode() for form in ("html", "markdown"))
    for page in Page(html), Page(MarkdownIt("gfm-like", {"linkify": False}).render(markdown)):
        assert not {"script", "img", "a", "b", "i"} & set(page.tags)
        assert page.text.count("<script>alert(1)</script>") == 18
    assert "\x1b" not in render([report]) + markdown and len(markdown) < 12_000
    with pytest.raises(InvalidRequestError, match="20000"):
        client.request("PUT", f"{path}/outputs", json={"outputs": {"<b>0": "x" * 20_001}})


def test_the_client_sends_infinite_margins_and_has_nan_refused(client, bank):
    client.add_bank(bank, questions=("questions.jsonl", json_lines({"id": id} for id in "abc")))
    margins = {"a": np.inf, "b": np.float32("-inf"), "c": 0.5}
    assert client.create_suite({bank: {"parent_margins": margins}}, "child").sessions
    session = client.create_session(bank, "child", parent_margins=margins)
    session.tell({question: Observation(1, margin=margins[question.id]) for question in session.ask(3)})
    assert {draw["question"]: draw["margin"] for draw in session.draws()} == {"a": 1e30, "b": -1e30, "c": 0.5}
    for bad, message in ({"a": np.nan}, r"parent_margins\.a: NaN"), ({"d": 1}, "question 'd'"):
        with pytest.raises(InvalidRequestError, match=message):
            client.create_session(bank, "child", parent_margins=bad)


def test_a_changed_task_keeps_its_reference(server, client, manage, bank, tmp_path, folder):
    write_tasks(tmp_path)
    where = {"url": server.url, "bank": bank, "progress": False}

    def task():
        return LmEvalTask("pick", include_path=tmp_path, metric="acc", num_fewshot=0)

    def board():
        return {own["name"]: own for own in client.request("GET", f"/v1/banks/{bank}/leaderboard")["items"]}

    task().evaluate(scripted(), name="old", add_to_history=True, **where)
    (tmp_path / "pick.jsonl").write_bytes(json_lines(_docs(range(2, 45))))
    full_run(scripted(), "pick", tmp_path, tmp_path / "logs", num_fewshot=0)
    truth = np.array([row["acc"] for row in rows_in(tmp_path / "logs")])
    changed, gate = task(), {"name": "new", "not_worse_than": "old", **where}
    with pytest.raises(InputError, match="--retire-questions"):
        changed.evaluate(scripted(), **gate)
    with pytest.raises(InputError, match=r"38 of 43 questions.*--top-up.*--shared"):
        changed.evaluate(scripted(), add_questions=True, retire_questions=True, **gate)
    assert board()["old"]["low"] <= truth.mean() <= board()["old"]["high"]

    shared = changed.evaluate(scripted(), shared=True, **gate)
    assert (shared.gate, shared.result.questions) == ("pass", 38)
    assert shared.session["threshold"] == pytest.approx(truth[:38].mean())

    with pytest.raises(InputError, match="one model"):
        changed.evaluate(scripted(), name="another", top_up="old", **where)
    with pytest.raises(InputError, match="other settings"):
        LmEvalTask("pick", include_path=tmp_path, num_fewshot=1).evaluate(
            scripted(), name="old", top_up="old", **where
        )
    with pytest.raises(InvalidRequestError, match="with scores of 'another'"):
        client.create_session(bank, "another", top_up="old")
    changed.evaluate(model := scripted(), name="old", top_up="old", **where)
    assert len({key[:2] for key in model.asked}) == 5
    assert board()["old"]["low"] == board()["old"]["high"] == pytest.approx(truth.mean())
    assert changed.evaluate(scripted(), **gate).session["threshold"] == pytest.approx(truth.mean())

    assert "1 question retired" in manage("bank", "retire", bank, "--doc-id", 42).stdout
    fewer = changed.evaluate(scripted(), **gate)
    assert fewer.result.questions == 42 and fewer.session["threshold"] == pytest.approx(truth[:42].mean())
    assert "3 questions restored" in manage("bank", "retire", bank, "--group", "pick", "--restore").stdout
    assert [row["observed"] for row in client.items(f"/v1/banks/{bank}/rows")] == [45]


def test_a_suites_report_has_every_task(server, manage, command, bank, folder, tmp_path):
    tasks = LmEvalTask("pick,pick_few", include_path=folder, metric="acc")
    where = {"url": server.url, "bank": f"pick={bank}-a,pick_few={bank}-b", "progress": False}
    tasks.evaluate_suite(scripted(), name="old", add_to_history=True, **where)
    report = tasks.evaluate_suite(
        scripted("other"), name="new", not_worse_than="old", margin=0.1, report=[tmp_path / "r.md"], **where
    )
    items = json.loads(command("flips", report.study_id, "--json").stdout)["items"]
    assert [own["bank"] for own in items] == [f"{bank}-a", f"{bank}-b"]
    assert all(flip["output"] != flip["reference_output"] is not None for flip in items[0]["questions"])
    assert (tmp_path / "r.md").read_text() == render(items, "markdown")
