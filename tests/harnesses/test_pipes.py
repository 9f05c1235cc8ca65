"""`ask` and `tell` on pipes and with spreadsheets."""

import csv
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from faqserve_client import ClientError, InputError
from tests.harnesses.conftest import json_lines, scores_of
from tests.server.quick_server import QuickServer
from tests.servers import environment

IDS = ["007", "7", "1-2", "=cmd", "MAR1", "id:x", "é, q", "plain"]


@pytest.fixture(scope="module")
def odd(client):
    questions = [{"id": id, "text": "=1+1\nand more", "score": "not ours"} for id in IDS]
    client.add_bank("odd", questions=("q.jsonl", json_lines(questions)))
    return "odd"


@pytest.fixture
def session(command, odd):
    return command("start", "--bank", odd, "--model", "m", "--threshold", 0.9).stdout.strip()


def test_a_shell_loop_runs_a_session_to_its_verdict(server, client, session):
    program = f"{shlex.quote(sys.executable)} -m faqserve_client.cli"
    grader = "import json, sys\nfor line in sys.stdin: print(json.dumps(json.loads(line) | {'score': 1}))"
    script = f"""
        while batch=$({program} ask {session} --count 8) && [ -n "$batch" ]; do
            printf '%s\\n' "$batch" | {shlex.join([sys.executable, "-c", grader])} | {program} tell {session}
        done
        {program} gate {session}"""
    done = subprocess.run(
        ["sh", "-c", script], capture_output=True, text=True, env=environment(FAQSERVE_URL=server.url)
    )
    assert done.returncode == 0 and "PASS" in done.stdout, done.stderr
    assert scores_of(client, session) == dict.fromkeys(IDS, 1)


@pytest.mark.parametrize(
    "line",
    ["oops", '{"score": 1}', '{"id": "7"}', '{"id": "7", "score": NaN}', '{"id": "plain", "score": 0}'],
)
def test_a_bad_line_refuses_the_whole_tell(client, command, session, line):
    command("ask", session, "--count", 8)
    with pytest.raises(InputError, match="standard input, line 3"):
        command("tell", session, input=f'{{"id": "plain", "score": 1}}\n\n{line}\n')
    assert not scores_of(client, session)


def test_a_failed_question_comes_again_and_a_running_session_is_undecided(command, session):
    command("ask", session, "--count", 8)
    with pytest.raises(ClientError, match="waits for the scores of 8"):
        command("ask", session, "--wait", 0)
    command("tell", session, input='{"id": 7, "failed": true}\n{"id": "007", "score": true}')
    assert json.loads(command("ask", session).stdout)["id"] == "7"
    assert command("gate", session).exit_code == 3


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_sheet_goes_out_and_comes_back(client, command, session, tmp_path, kind):
    command("ask", session, "--count", 8, "--sheet", sheet := tmp_path / f"batch.{kind}")
    with pytest.raises(InputError, match="may hold someone's grades"):
        command("ask", session, "--sheet", sheet)
    with pytest.raises(InputError, match="no row has anything"):
        command("tell", session, "--sheet", sheet)
    if kind == "csv":
        header, *rows = csv.reader(sheet.open(encoding="utf-8-sig", newline=""))
    else:
        header, *rows = CalamineWorkbook.from_path(sheet).get_sheet_by_index(0).to_python()
    assert header == ["id", "text", "data.score", "score"]
    assert rows[0][1] == ("'" if kind == "csv" else "") + "=1+1\nand more"

    with (filled := tmp_path / "filled.csv").open("w", encoding="utf-8", newline="") as file:
        marked = [[*row[:3], "" if row[0] == "plain" else "0,5"] for row in reversed(rows)]
        csv.writer(file, delimiter=";").writerows(
            [["Graded on Monday"], [h.upper() for h in header], *marked]
        )
    assert "1 rows have no score" in command("tell", session, "--sheet", filled).stderr
    assert scores_of(client, session) == dict.fromkeys(IDS[:-1], 0.5)


def test_a_sheets_scores_are_spelt_as_in_a_bank(client, command, session, tmp_path):
    command("ask", session, "--count", 8)
    with xlsxwriter.Workbook(sheet := tmp_path / "filled.xlsx") as book:
        book.add_worksheet("cover").write_row(0, 0, ["id", "score"])
        grades = book.add_worksheet("grades")
        grades.write_column(0, 0, ["id", *(f"id:{id}" for id in IDS)])
        grades.write_column(0, 1, ["score", "50%", "pass", "0,25", False, "✓", "n/a", "-", None])
    assert "3 rows have no score" in command("tell", session, "--sheet", sheet).stderr
    assert scores_of(client, session) == dict(zip(IDS, [0.5, 1, 0.25, 0, 1], strict=False))
    (misspelt := tmp_path / "misspelt.csv").write_text("id,score\nplain,good\n")
    with pytest.raises(InputError, match="the row of 'plain': 'good' is not a number"):
        command("tell", session, "--sheet", misspelt)


def test_a_tell_of_nothing_but_failures_is_an_outage(client, command, odd):
    session = command("start", "--bank", odd, "--model", "m", "--failure-score", 0).stdout.strip()
    command("ask", session, "--count", 8)
    failures = [{"id": id, "failed": True} for id in IDS[:3]]
    with pytest.raises(ClientError, match="seems to be down"):
        command("tell", session, input=json_lines(failures))
    assert not scores_of(client, session)
    command("tell", session, input=json_lines([*failures, {"id": "plain", "score": 1}]))
    assert scores_of(client, session) == dict.fromkeys(IDS[:3], 0) | {"plain": 1}


def test_a_line_carries_the_sessions_further_metrics(client, command, bank):
    client.add_bank(bank, questions=("q.jsonl", json_lines({"id": f"q{n}"} for n in range(2))))
    session = client.create_session(bank, "piped", metrics={"parts": {"most": 3}})
    lines = [{"id": question.id, "score": 1} for question in session.ask(2)]
    with pytest.raises(InputError, match="line 1: the score came without the session's metric 'parts'"):
        command("tell", session.id, input=json_lines(lines))
    told = [line | {"metrics": {"parts": [1, whole]}} for line, whole in zip(lines, (2, 3), strict=True)]
    command("tell", session.id, input=json_lines(told))
    assert "parts 0.400 exact" in " ".join(command("session", "show", session.id).stdout.split())


@pytest.mark.parametrize("nothing", ["", "\n \n"])
def test_a_grader_that_prints_nothing_fails_the_tell_until_the_session_has_finished(
    client, command, session, nothing
):
    command("ask", session)
    with pytest.raises(InputError, match="did the grader fail"):
        command("tell", session, input=nothing)
    client.session(session).stop()
    assert command("tell", session, input=nothing).exit_code == 0


def test_a_slow_question_goes_to_no_second_worker(client, session):
    assert client.session(session).lease_seconds >= 365 * 86400


def test_a_batch_that_is_refused_is_saved_for_this_user_alone(command, session):
    command("ask", session, "--count", 8)
    with pytest.raises(InputError) as caught:
        command("tell", session, input=(batch := '{"id": "plain", "score": 1}\nTraceback\n'))
    saved = Path(*shlex.split(caught.value.__notes__[0].rpartition("< ")[2]))
    assert saved.read_text() == batch and not saved.stat().st_mode & 0o077


def test_a_tell_waits_for_a_server_that_restarts(tmp_path):
    with QuickServer(tmp_path) as server, server.client() as client:
        client.add_bank("b", questions=("q.jsonl", json_lines([{"id": "q"}])))
        (session := client.create_session("b", "m")).ask()
        server.kill()
        (batch := tmp_path / "batch").write_text('{"id": "q", "score": 1}')
        tell = [sys.executable, "-m", "faqserve_client.cli", "tell", session.id, "--url", server.url]
        with batch.open() as lines, subprocess.Popen(tell, stdin=lines, stderr=subprocess.PIPE) as process:
            assert b"no answer" in process.stderr.readline()
            server.start()
        assert process.returncode == 0 and scores_of(client, session.id) == {"q": 1}


def test_known_scores_and_hints_come_from_tables(command, client, odd, tmp_path):
    known, hints = tmp_path / "known.csv", tmp_path / "hints.csv"
    known.write_text("Our labels\n\nID;Human;Note\n007;0,5;unsure\nplain;1;\n7;;later\n")
    hints.write_text("id,first,second,reply\n7,1,,yes and no\nMAR1,0.2,0.4,perhaps\n")
    id = command("start", "--bank", odd, "--model", "m", "--known", known, "--hints", hints).stdout.strip()
    session = client.session(id)
    asked = [question.id for question in session.ask(8)]
    assert sorted(asked) == sorted(set(IDS) - {"007", "plain"})
    session.tell(dict.fromkeys(asked, 0))
    assert (session.result.estimate, session.result.scored, session.info["hinted"]) == (1.5 / 8, 6, 2)
    for text, words in [
        ("id,score\nnowhere,1\n", "no question 'nowhere'"),
        ("id,score\n7,3\n", "outside"),
        ("id,score\n7,1\n7,0\n", "comes twice"),
        ("id,a,b\n7,1,0\n", "name the known scores"),
        ("id,score\n7,1\n007,1\nplain,good\n", "the row of 'plain'"),
    ]:
        known.write_text(text)
        with pytest.raises(InputError, match=words):
            command("start", "--bank", odd, "--model", "m", "--known", known)
