"""Tables of sessions, studies and leaderboards: in the library, over HTTP and on the command line."""

import csv
import io
import re

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import faqserve
from faqserve.adaptive.studies.evaluation import run_suite, start_suite
from faqserve_client import Export
from tests.harnesses.conftest import json_lines, scores_of

AWKWARD = ["=1+1", r"a|b \ `c` <b>d</b> [e](f) *g*", "[50% of $x_1$ & #2 {~^} -- \\input{y}\nnext", "-3"]
QUESTIONS = [
    {"question_id": f"q{n}", "text": AWKWARD[n % 4], "group": "ab"[n % 2], "doc_id": n, "source_id": f"0{n}"}
    for n in range(40)
]


def right(id):
    return int(id[1:]) % 3 > 0


@pytest.fixture(scope="module")
def stored(client):
    history = [{"model": "=old", "question": f"q{n}", "score": int(n < 30)} for n in range(40)]
    client.add_bank(
        "exported", ("h.jsonl", json_lines(history)), questions=("q.jsonl", json_lines(QUESTIONS))
    )
    return "exported"


def test_text_stays_text_in_every_form():
    table = Export(["text", "n"], [[text, -1.5] for text in AWKWARD], ["50% <i>"])
    assert [row[0] for row in csv.reader(io.StringIO(table.to_csv()))][1:] == ["'=1+1", *AWKWARD[1:]]
    assert table.to_frame()["text"].tolist() == AWKWARD
    spans = [t.children for t in MarkdownIt().enable("table").parse(table.to_markdown()) if t.children]
    assert {span.type for own in spans for span in own} == {"text"}
    shown = ["".join(span.content for span in own) for own in spans]
    assert shown[2:-1:2] == [text.replace("\n", " ") for text in AWKWARD] and shown[-1] == "50% <i>"
    rows = table.to_latex().splitlines()[4:8]
    assert all(len(re.findall(r"(?<!\\)&", row)) == 1 and row.endswith(r"-1.5 \\") for row in rows)
    assert rows[2].startswith(
        r"{[}50\% of \$x\_1\$ \& \#2 \{\textasciitilde{}\textasciicircum{}\} "
        r"-{}- \textbackslash{}input\{y\} next"
    )


def test_a_session_and_its_questions(client, command, stored, tmp_path):
    result = client.evaluate(stored, "new|one", lambda q: right(q.id), budget=30, seed=0, progress=False)
    session = client.session(result.session_id)
    overall, *groups = session.export().to_frame().to_dict("records")
    assert (overall["estimate"], overall["low"], overall["model"]) == (result.estimate, result.low, "new|one")
    assert [(row["group"], row["estimate"]) for row in groups] == [
        (g.name, g.estimate) for g in result.groups
    ]

    done = command("session", "export", session.id, "--part=questions", "-o", file := tmp_path / "asked.csv")
    asked = pd.read_csv(file, dtype={"source_id": str})
    assert dict(zip(asked["question"], asked["score"], strict=True)) == scores_of(client, session.id)
    assert [f"q{n}" for n in asked["doc_id"]] == asked["question"].tolist()
    assert asked["source_id"].str.startswith("0").all() and asked["text"].notna().all()
    assert asked["faqserve_warning"].str.contains("biased").all() and "biased" in done.stderr
    assert "biased" in command("session", "export", session.id, "--part=questions", "--format=latex").stdout
    with pytest.raises(faqserve.InputError, match="a session chose these questions"):
        faqserve.read_bank(file)

    board = client.leaderboard(stored).to_frame().set_index("model")["estimate"]
    assert board.to_dict() == pytest.approx({"=old": 0.75, "new|one": result.estimate})
    assert ",'=old,0.75," in client.download(f"/v1/banks/{stored}/leaderboard/export", format="csv").decode()
    assert r"| new\|one |" in command("leaderboard", stored).stdout


def test_suites_and_races_over_http(client, command, stored):
    tasks = {"one": stored, "two": stored}
    suite = client.evaluate_suite(tasks, "m", lambda _, q: right(q.id), budget=20, seed=0, progress=False)
    table = client.study(suite.study_id).export().to_frame().set_index("task")["estimate"].to_dict()
    assert table == {name: own.quoted.estimate for name, own in suite.tasks.items()} | {
        "(overall)": suite.overall.estimate
    }
    assert len(client.study(suite.study_id).export("questions").rows) == suite.calls
    race = client.select_best(stored, ["no", "yes"], lambda name, _: name == "yes", seed=0, progress=False)
    assert (
        command("study", "export", race.study_id, "--format=csv")
        .stdout.split("\n")[1]
        .startswith("yes,best,")
    )


def test_the_library_needs_no_server(tmp_path):
    (file := tmp_path / "q.jsonl").write_bytes(json_lines(QUESTIONS))
    fitted = faqserve.fit(faqserve.read_bank(questions=file))
    whole, part = faqserve.Session(fitted, seed=0), faqserve.Session(fitted, budget=10, seed=0)
    results = {"whole": whole.run(right), "part": part.run(lambda _: 0)}
    fair = faqserve.export(whole, "questions")
    assert fair.to_frame()["score"].mean() == pytest.approx(results["whole"].estimate) and not fair.notes
    assert "biased" in faqserve.export(part, "questions").to_frame().attrs["notes"][0]
    assert faqserve.export(dict(reversed(results.items()))).to_frame()["model"].tolist() == ["whole", "part"]
    suite = start_suite({"a": fitted, "b": fitted}, budget=20, seed=0)
    result = run_suite(suite, lambda _, id: right(id))
    full, bare = (faqserve.export(source).to_frame() for source in (suite, result))
    assert full.drop(columns="calls").equals(bare.drop(columns="calls"))
    assert full["calls"].tolist() == [10, 10, 20] and bare["calls"].isna().all()
    assert set(faqserve.export(suite, "questions").to_frame()["task"]) == {"a", "b"}
    with pytest.raises(faqserve.InputError, match="a session or a study itself"):
        faqserve.export(result, "questions")


@pytest.mark.parametrize("header", ["doc_id", "Doc ID"])
def test_doc_ids_from_a_csv_file_are_exported(tmp_path, header):
    (file := tmp_path / "q.csv").write_text(f"question_id,{header}\nq7,7\nq0,0\nq9,\n")
    session = faqserve.Session(faqserve.fit(faqserve.read_bank(questions=file)), seed=0)
    session.run(right)
    asked = faqserve.export(session, "questions").to_frame().set_index("question")["doc_id"]
    assert asked.to_dict() == {"q7": 7, "q0": 0, "q9": None}
