"""People's grades over HTTP and by `faqserve label`. Made-up labels are replayed in the place of people."""

import csv
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from faqserve import errors
from faqserve_client import Client, ClientError, InputError
from faqserve_client.harnesses.endpoint import EndpointModel, Judge, evaluate
from tests.harnesses.chat_mock import chat_mock, completion, reply_to
from tests.server.conftest import one_store
from tests.server.quick_server import QuickServer
from tests.servers import environment, run_command

BAD_INPUT = (InputError, errors.InputError)
ITEMS = 120
RANDOM = np.random.default_rng(0)
TRUTH = (RANDOM.random((ITEMS, 2)) < [0.8, 0.5]).astype(float)
JUDGED = np.where(RANDOM.random((ITEMS, 2)) < 0.3, 0.87654, TRUTH * 0.87654)


def reply(item, model):
    return f"={'right' if TRUTH[item, model] else 'wrong'} <b>{item}</b> {'xy'[model]}"


def marks(item):
    return [float("right" in text) for text in item["replies"]]


class Labelling:
    def __init__(self, client, paired=False, **settings):
        rows = [
            {"id": f"i{n}", "text": "?", "reply": reply(n, 0), "baseline_reply": reply(n, 1)}
            for n in range(ITEMS)
        ]
        client.add_bank("replies", questions=("q.jsonl", "\n".join(map(json.dumps, rows)).encode()))
        ours, theirs = (
            {f"i{n}": [None if n < 3 else one] for n, one in enumerate(side)} for side in JUDGED.T.tolist()
        )
        body = {
            "bank": "replies",
            "model": "newer",
            "rubric": "Right?",
            "judges": ["big"],
            "hints": ours,
            "seed": 0,
        }
        body |= {"baseline": "older", "baseline_hints": theirs} if paired else {}
        self.client, self.id = client, client.request("POST", "/v1/labellings", json=body | settings)["id"]

    def get(self, part=""):
        return self.client.request("GET", f"/v1/labellings/{self.id}{part}")

    def send(self, grader, *grades, **more):
        body = {"grader": grader, "grades": grades, **more}
        return self.client.request("POST", f"/v1/labellings/{self.id}/grade", json=body)

    def work(self, grader):
        handouts = [self.send(grader, ask=1)]
        while handouts[-1]["status"] == "running":
            grades = [{"id": item["id"], "scores": marks(item)} for item in handouts[-1]["items"]]
            handouts.append(self.send(grader, *grades, ask=1))
        return handouts


@pytest.fixture
def client(api):
    with api.client() as connected:
        yield connected


def test_several_people_grade_a_pair_blind(client):
    labelling = Labelling(client, paired=True)
    with ThreadPoolExecutor(3) as pool:
        handouts = [one for own in pool.map(labelling.work, ["one", "two", "three"]) for one in own]
    shown = json.dumps([handouts, labelling.get("/desk")])
    assert not [word for word in ("8765", "newer", "older", "big", "ifference") if word in shown]
    firsts = [item["replies"][0][-1] for one in handouts for item in one["items"]]
    assert len(firsts) == ITEMS and 25 < firsts.count("x") < 95
    answer, difference = labelling.get(), (TRUTH[:, 0] - TRUTH[:, 1]).mean()
    assert answer["result"]["estimate"] == pytest.approx(difference)
    assert sum(answer["graders"].values()) == ITEMS
    [judge], judged = answer["judges"], (JUDGED[3:, 0] - JUDGED[3:, 1]).mean()
    assert (judge["gaps"], judge["offset"]["low"]) == (3, pytest.approx(judged - difference))
    apart = {(f"i{n}", model) for n, model in np.argwhere(abs(JUDGED - TRUTH) > 0.5).tolist() if n >= 3}
    assert {(one["question"], one["model"]) for one in answer["disagreements"]} == apart
    assert answer["view"]["headline"].startswith("By people's grades, `newer` scores higher")


def test_corrections_skips_and_second_grades_are_all_kept(client, api):
    labelling = Labelling(client, budget=3, known={"i0": 1})
    a, b, c = (item["id"] for item in labelling.send("one", ask=3)["items"])
    for bad in ({"id": a, "scores": [2]}, {"id": a, "scores": [1, 1]}, {"id": "i0", "scores": [1]}):
        with pytest.raises(InputError):
            labelling.send("one", {"id": b, "scores": [1]}, bad)
    assert labelling.get()["result"]["scored"] == 0
    for _ in range(2):
        handout = labelling.send("one", {"id": a}, {"id": b, "scores": [1]}, {"id": c, "scores": [1]}, ask=1)
    assert (handout["status"], handout["items"], labelling.get()["skipped"]) == ("finished", [], 1)
    assert labelling.send("two", {"id": b, "scores": [0], "corrects": True})["overruled"] == [b]
    with pytest.raises(ClientError, match="not turned into a skip"):
        labelling.send("one", {"id": c, "corrects": True})
    labelling.send("one", {"id": c, "scores": [0], "corrects": True}, {"id": a, "scores": [1]})
    answer = labelling.get()
    api.kill()
    api.start()
    assert labelling.get() == answer and answer["skipped"] == 0
    assert [draw["score"] for draw in client.session(labelling.id).draws()] == [1, 1, 0]
    assert [row[:4] for row in labelling.get("/export")["rows"]] == [
        ["i0", 1, "known", None],
        [a, None, "skipped", "one"],
        [b, 1, "graded", "one"],
        [c, None, "corrected", "one"],
        [b, None, "second", "two"],
        [c, 0, "graded", "one"],
        [a, 1, "graded", "one"],
    ]
    client.request("DELETE", f"/v1/sessions/{labelling.id}")


def test_a_grade_whose_answer_was_lost_gets_the_same_next_item(client, api):
    labelling = Labelling(client)
    [item] = labelling.send("one", ask=1)["items"]
    body = {"grader": "one", "grades": [{"id": item["id"], "scores": [1]}], "ask": 1}
    path, headers = f"/v1/labellings/{labelling.id}/grade", {"Idempotency-Key": labelling.id}
    first, again = (api.http.post(path, json=body, headers=headers).json() for _ in range(2))
    assert first == again and client.session(labelling.id).info["pending"] == [first["items"][0]["id"]]


@one_store
def test_a_correction_takes_back_the_verdict_that_a_slip_gave(client):
    labelling = Labelling(client, threshold=0.4)
    *_, last, end = labelling.work("one")
    assert (end["status"], labelling.get()["view"]["outcome"]) == ("finished", "pass")
    handout = labelling.send("one", {"id": last["items"][0]["id"], "scores": [0], "corrects": True}, ask=1)
    assert (handout["status"], len(handout["items"])) == ("running", 1)
    assert labelling.get()["view"]["outcome"] == "undecided"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with QuickServer(tmp_path_factory.mktemp("labels")) as running:
        yield running


@pytest.fixture
def label(site, tmp_path):
    """Runs the command in this process, which spares each call the imports."""
    from typer.testing import CliRunner

    from faqserve.cli.main import app

    (tmp_path / "rubric.txt").write_text("Is it right?")

    def run(source, *flags, rubric=("--rubric", tmp_path / "rubric.txt")):
        words = ["label", source, "--url", site.url, *rubric, "--no-wait", "--json"]
        done = CliRunner().invoke(app, list(map(str, [*words, *flags])), catch_exceptions=False)
        answer = json.loads(done.stdout)
        assert done.exit_code == {"undecided": 3, "fail": 1}.get(answer["view"]["outcome"], 0)
        return answer

    return run


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def table(path, paired=False):
    rows = [
        [
            "ID",
            "Question",
            "Response",
            "Judge",
            "judge reason",
            *["baseline_response", "baseline_judge"] * paired,
        ]
    ]
    for n in range(ITEMS):
        ours = [f"{n:03}", path.stem, reply(n, 0), JUDGED[n, 0] if n else "", "fine"]
        rows.append([*ours, *[reply(n, 1), JUDGED[n, 1]] * paired])
    return write_csv(path, rows)


def filled(sheet, to):
    header, *rows = CalamineWorkbook.from_path(sheet).get_sheet_by_index(0).to_python()
    assert not [
        cell for row in (header, *rows) for cell in row if "judge" in str(cell).lower() or "8765" in str(cell)
    ]
    places = [place for place, name in enumerate(header) if name.startswith("reply")]
    assert all(row[place].startswith("=") for row in rows for place in places)
    return write_csv(
        to, [header, *([*row[: -len(places)], *(int("right" in row[p]) for p in places)] for row in rows)]
    )


def test_sheets_take_a_pair_to_its_gate(label, tmp_path):
    items, answer, number = table(tmp_path / "pair.csv", paired=True), {"status": "running"}, 0
    label(items, "--margin", 0.05, "--draw-seed", 0)
    while answer["status"] == "running":
        sheet = tmp_path / f"{(number := number + 1)}.xlsx"
        label(items, "--sheet", sheet, "--count", 10)
        grades = filled(sheet, tmp_path / "grades.csv")
        answer = label(items, "--grades", grades, "--grader", "one")
    quoted = answer["result"]["quoted"]
    assert -0.05 < quoted["low"] < (TRUTH[:, 0] - TRUTH[:, 1]).mean() < quoted["high"]
    assert (answer["view"]["outcome"], answer["graders"]) == ("pass", {"one": answer["result"]["scored"]})

    label(items, "--export", tmp_path / "export.csv")
    with pytest.raises(BAD_INPUT, match="another `threshold`"):
        label(items, "--margin", 0.01)
    again = label(items, "--new", "--known", tmp_path / "export.csv")
    assert (again["known_scores"], again["width"]) == (answer["result"]["scored"], 0.1)
    with pytest.raises(BAD_INPUT, match="is a sheet of labelling"):
        label(items, "--grades", grades, "--grader", "one")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,prompt,judge\n1,a,1\n", "no column holds the replies"),
        ("id,reply,judge\n1,a,4\n2,b,5\n", "line 2.*4 is outside 0 to 1: give the range"),
        ("id,reply,judge,human\n1,a,1,\n2,b,1,7\n", "line 3.*7 is outside"),
        ("id,reply,judge\n1,a,1\n1,b,0\n", "'1'"),
        ("id,reply,baseline_reply,judge\n1,a,b,1\n", "needs its `baseline_judge"),
        ("id,reply,judge,human\n1,a,1,1\n2,b,1,0\n", "the result is 0.5"),
        ("id,reply,judge\n2,a,1\n3,b,1\n", "no item has the id '1'"),
    ],
)
def test_bad_tables_are_refused(label, tmp_path, text, words):
    (tmp_path / "bad.csv").write_text(text)
    (tmp_path / "known.csv").write_text("id,score\n1,1\n")
    with pytest.raises(BAD_INPUT, match=words):
        label(tmp_path / "bad.csv", "--known", tmp_path / "known.csv")


def grade(site, labelling, count):
    """Grade so many items as the page would, and return them."""
    with site.client() as client:
        path, body = f"/v1/labellings/{labelling['id']}/grade", {"grader": "one"}
        items = client.request("POST", path, json=body | {"ask": count})["items"]
        grades = [{"id": item["id"], "scores": marks(item)} for item in items]
        client.request("POST", path, json=body | {"grades": grades})
    return items


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,judge,human\n001,0,\n", "`human` should have the known scores"),
        ("id,big,label\n001,0,good\n", "`label` should have the known scores"),
        ("id,judge\n001,0\n", "name the known scores"),
        ("id,score\n001,3\n", "known.csv: the label of '001' is outside 0 to 1"),
    ],
)
def test_a_judges_column_is_never_taken_for_known_labels(label, tmp_path, text, words):
    (tmp_path / "known.csv").write_text(text)
    with pytest.raises(BAD_INPUT, match=words):
        label(table(tmp_path / "guessed.csv"), "--known", tmp_path / "known.csv")


def test_a_judges_slips_are_gaps_and_its_bill_is_no_judge(label, tmp_path):
    said = ["PASS", "FAIL", "PASS", "error", "", "7", "PASS"]
    rows = [[f"reply {n}", one, 100 + n, 0.01, 1] for n, one in enumerate(said)]
    header = ["reply", "judge", "judge_tokens", "judge_cost", "judge_sentiment"]
    judges = label(write_csv(tmp_path / "slips.csv", [header, *rows]))["judges"]
    found = [(one["name"], one["score"], one["gaps"]) for one in judges]
    assert found == [("judge", pytest.approx(0.75), 3), ("judge_sentiment", pytest.approx(1), 0)]


def read(site, name, text, **fields):
    files = {"table": (name, text.encode())}
    return site.http.post("/v1/labellings/items?dry_run=true", files=files, data=fields)


@pytest.mark.parametrize("name", ["llama-3.1-8b", "qwen2.5", "gpt-4.1-mini"])
@pytest.mark.parametrize("ending", [".csv", ".table.CSV"])
def test_a_system_is_named_after_the_whole_stem_of_its_file(site, name, ending):
    assert read(site, name + ending, "prompt,reply\na,b\nc,d\n").json()["request"]["model"] == name


def test_a_baselines_scores_are_not_dropped_in_silence(site):
    text = "reply,older,judge,baseline_judge,baseline_human\na,b,1,0,1\nc,d,0,1,\n"
    alone = read(site, "pairs.csv", text).json()
    assert "leaves 'baseline_judge', 'baseline_human' unused" in alone["warnings"][0]
    assert "baseline" not in alone["notes"][0]
    assert "unused" not in read(site, "pairs.csv", text, column="baseline_reply=older").text


@pytest.mark.parametrize("scale", ["5,1", "3,3"])
def test_a_scale_must_rise(site, scale):
    assert "and then a higher one" in read(site, "marks.csv", "reply,judge\na,2\nb,4\n", scale=scale).text


def test_an_export_replaces_only_an_export(label, tmp_path):
    content = (items := table(tmp_path / "precious.csv")).read_bytes()
    with pytest.raises(BAD_INPUT, match="no earlier export"):
        label(items, "--export", items)
    assert items.read_bytes() == content
    for _ in range(2):
        label(items, "--export", tmp_path / "export.csv")


def test_a_table_that_was_edited_overnight_leaves_no_grades_behind(label, site, tmp_path):
    first = label(items := table(tmp_path / "edited.csv"))
    grade(site, first, 3)
    (tmp_path / "rubric.txt").write_bytes("Is it right? \r\n".encode("utf-16"))
    assert label(items)["id"] == first["id"]
    items.write_bytes(items.read_bytes().replace(b"0.87654", b"0.88"))
    with pytest.raises(BAD_INPUT, match=f"labelling {first['id']} of 'edited' is unfinished"):
        label(items)
    assert label(first["id"], "--export", tmp_path / "kept.csv", rubric=())["result"]["scored"] == 3
    assert label(items, "--new", "--known", tmp_path / "kept.csv")["known_scores"] == 3


def test_an_empty_row_of_a_sheet_holds_nobody_up(label, site, tmp_path):
    label(items := table(tmp_path / "gappy.csv"), "--sheet", tmp_path / "sheet.xlsx", "--count", 10)
    with filled(tmp_path / "sheet.xlsx", tmp_path / "grades.csv").open(newline="") as file:
        header, first, *rest = csv.reader(file)
    sheet = write_csv(tmp_path / "grades.csv", [header, [*first[:-1], ""], *rest])
    answer = label(items, "--grades", sheet, "--grader", "two")
    assert {one["label"]: one["value"] for one in answer["view"]["figures"]}["Not counted yet"] == "9"
    grade(site, answer, 1)
    assert label(items)["result"]["labels"] == 10


def test_copies_of_an_item_are_graded_once_and_all_count(label, site, tmp_path):
    rows = [["a", "right", 1, ""]] * 4 + [["b", "right", 0, ""], ["a", "wrong", 1, ""]]
    rows += [["c", "wrong", 0, ""], ["c", "wrong", 0, 0], ["", "right", 1, ""], ["", "right", 1, ""]]
    items = write_csv(tmp_path / "copies.csv", [["prompt", "reply", "judge", "human"], *rows])
    asked = grade(site, label(items), 10)
    assert sorted(item["id"] for item in asked) == ["1", "10", "5", "6", "9"]
    answer = label(items)
    assert (answer["result"]["estimate"], answer["judges"][0]["score"]) == pytest.approx((0.7, 0.7))


def test_people_read_what_a_runs_judge_read(label, site, monkeypatch, tmp_path):
    monkeypatch.setenv("FAQSERVE_CACHE", str(tmp_path))
    rows = [
        {"id": n, "text": f"What is {n} plus one?", "choices": ["0", f"{n + 1}"], "answer": 1, "by": "p3"}
        for n in range(5)
    ]
    with site.client() as client, chat_mock() as mock:
        client.add_bank("judged", questions=("q.jsonl", "\n".join(map(json.dumps, rows)).encode()))
        judge = Judge(EndpointModel("big", mock.url), "Pass a right sum.")

        def thinking(body):
            said = reply_to(body)["choices"][0]["message"]["content"]
            return 200, {}, completion(f"<think>I am {body['model']}.</think>{said}")

        mock.interfere = thinking
        run = evaluate(
            EndpointModel("p3", mock.url), judge=judge, bank="judged", url=site.url, progress=False
        )
    answer = label(run.session_id, rubric=())
    assert (answer["rubric"], answer["judges"][0]["score"]) == ("Pass a right sum.", pytest.approx(0.6))
    [item] = grade(site, answer, 1)
    read = [body["messages"][1]["content"] for body in mock.seen if body["model"] == "big"]
    assert item["reference"] == "B"
    assert any(item["text"] in text and item["replies"][0] in text for text in read)


def test_a_finished_run_is_graded_only_once_it_has_asked_everything(label, site):
    with site.client() as client:
        rows = "".join(f"i{n},What is {n}?,{1 + n % 2},{n}\n" for n in range(40))
        client.add_bank("run", questions=("q.csv", f"id,text,weight,answer\n{rows}".encode()))
        session = client.create_session("run", "m", budget=5)

        def score():
            while questions := session.ask(40):
                told = [
                    {"draw": q.draw, "score": int(q.weight == 2), "output": f"to {q.id}"} for q in questions
                ]
                client.request("POST", f"/v1/sessions/{session.id}/tell", json={"observations": told})

        score()
        with pytest.raises(BAD_INPUT, match=f"--extend {session.id} --budget 40"):
            label(session.id)
        session.extend(budget=40)
        score()
        answer = label(session.id)
        assert answer["judges"][0]["score"] == pytest.approx(2 / 3)
        body = {"grader": "one", "ask": 1}
        [item] = client.request("POST", f"/v1/labellings/{answer['id']}/grade", json=body)["items"]
        assert (item["replies"], item["reference"]) == ([f"to {item['id']}"], item["id"][1:])


def test_the_command_serves_the_page_until_it_is_interrupted(tmp_path):
    (tmp_path / "rubric.txt").write_text("Is it right?")
    words = ["label", table(tmp_path / "own.csv"), "--rubric", "rubric.txt", "--budget", "2"]
    command = [sys.executable, "-m", "faqserve", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), **pipes) as process:
        try:
            url, id = (
                next(line for line in process.stderr if "grade at" in line).split()[-1].split("/#/grade/")
            )
            with Client(url) as client:
                labelling = Labelling.__new__(Labelling)
                labelling.client, labelling.id = client, id
                labelling.work("one")
            next(line for line in process.stderr if "no more grades" in line)
        finally:
            process.send_signal(signal.SIGTERM)
        printed = process.stdout.read()
    assert process.returncode == 0 and "People's rate is about" in printed
    assert run_command(*words, cwd=tmp_path).stdout == printed
