"""`faqserve run command`, and waves that are submitted by hand. The agent and its history are simulated."""

import json
import re
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from faqserve.cli.results import read_as_history
from faqserve_client import ClientError, InputError
from faqserve_client.cli.pipes import _send_files
from faqserve_client.harnesses.command import evaluate
from tests.harnesses.conftest import json_lines, scores_of
from tests.servers import wait_until

AGENT = [sys.executable, str(Path(__file__).with_name("stand_in_agent.py")), "{ids}", "{results}", "{wave}"]
IDS = [f"repo__issue-{number}" for number in range(200)]
_random = np.random.default_rng(0)
HISTORY = (_random.logistic(size=(13, len(IDS))) < _random.normal(0, 3, len(IDS))).astype(int).tolist()
SCORES = dict(zip(IDS, HISTORY.pop(), strict=True))


def history_file():
    rows = ({"model": f"agent-{n}", **dict(zip(IDS, row, strict=True))} for n, row in enumerate(HISTORY))
    return "history.jsonl", json_lines(rows)


def plan(**more):
    Path("agent.json").write_text(json.dumps({"scores": SCORES, **more}))


def lines_of(name):
    return Path(name).read_text(encoding="utf-8").splitlines() if Path(name).exists() else []


def starts():
    return [tuple(map(int, line.split())) for line in lines_of("starts.txt")]


@pytest.fixture(scope="module")
def issues(client):
    return client.add_bank("issues", history_file())["name"]


@pytest.fixture
def run(server, issues, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*form, program=AGENT, **options):
        usual = {} if options.get("session") else {"bank": issues, "width": 0.12, "draw_seed": 0}
        return evaluate([*program, *form], url=server.url, progress=False, **usual | options)

    plan()
    return run


def assert_paid_once_and_scored_right(client, session_id):
    scores = scores_of(client, session_id)
    assert scores == {id: SCORES[id] for id in scores}
    assert Counter(lines_of("paid.txt")) == Counter(scores.keys())


@pytest.mark.parametrize(("form", "cost"), [((), 0.5), (("swebench",), None)])
def test_a_run_takes_three_waves_at_most(run, client, form, cost):
    report = run(*form)
    result = report.result
    assert result.stop_reason == ("width" if result.high - result.low <= 0.12 else "waves")
    assert result.low < np.mean(list(SCORES.values())) < result.high
    assert [wave for wave, _ in starts()] == list(range(1, result.waves + 1)) and result.waves <= 3
    assert result.scored < 120 and result.cost == (cost and cost * result.scored)
    assert_paid_once_and_scored_right(client, report.session_id)


@pytest.mark.parametrize(
    ("fault", "words"), [("crash", "exited with 7"), ("omit", "ended without it"), ("fail", "sandbox broke")]
)
def test_only_what_is_missing_is_asked_again(run, client, capfd, fault, words):
    clean = run(model="clean").result
    for name in ("paid.txt", "starts.txt"):
        Path(name).unlink()
    plan(faults={"1": fault})
    report = run()
    assert (report.result.estimate, report.result.waves) == (clean.estimate, clean.waves)
    (_, asked), (wave, again), *_ = starts()
    assert wave == 1 and 0 < again < asked and words in capfd.readouterr().err
    # A failed attempt is paid for too.
    assert report.result.cost == 0.5 * len(lines_of("paid.txt")) == clean.cost + 0.5 * (fault == "fail")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("silent", "ended, and wrote nothing to"),
        ("outage", "none of .* the sandbox broke"),
        ("percent", r"line \d+: the score 100"),
    ],
)
def test_a_fault_that_would_come_again_stops_the_run(run, client, fault, words):
    plan(faults={"2": fault})
    with pytest.raises(ClientError, match=words) as stopped:
        run()
    (_, first), (_, second) = starts()
    session = stopped.value.session_id
    assert len(scores_of(client, session)) == first + (second - 1) * (fault == "percent")
    with pytest.raises(InputError, match=f"add --session {session}"):
        run()
    with pytest.raises(InputError, match="another model"):
        run("swebench", session=session)
    assert run(session=session).session["status"] == "finished"
    assert starts()[2] == (2, 1 if fault == "percent" else second)


def test_scores_that_nobody_asked_for_are_left_out_and_paid_for(run, client, capfd):
    plan(faults={"1": "one more"})
    report = run()
    assert "1 score that nobody asked for" in capfd.readouterr().err
    assert report.result.cost == 0.5 * len(lines_of("paid.txt")) == 0.5 * (report.result.scored + 1)
    plan(always="greedy")
    with pytest.raises(ClientError, match="each wave would cost a full run") as stopped:
        run(model="greedy")
    assert len(scores_of(client, stopped.value.session_id)) == starts()[-1][1]


def test_a_question_that_crashes_the_program_takes_no_other_down(run, client):
    poison = run(model="clean", budget=8, width=None, waves=1).session_id
    poison = client.session(poison).draws()[3]["question"]
    plan(poison=[poison], scores=dict.fromkeys(IDS, 1))
    report = run(budget=8, width=None, waves=1, failure_score=0, attempts=1)
    assert [id for id, score in scores_of(client, report.session_id).items() if not score] == [poison]


@pytest.mark.parametrize("baseline", [None, "old"])
def test_what_failed_is_counted_once_after_a_stop(run, baseline):
    # The first two starts fail throughout, or in a pair the baseline's first two.
    script = """echo >> starts; case $(wc -l < starts) in
        *[12]) said='"failed": true';; *) said='"score": 1';; esac
        cat "$1" >> paid.txt; sed "s/.*/{\\"id\\": \\"&\\", $said, \\"cost\\": 1}/" "$1" > "$2"; """
    script = script.replace("[12]", "[23]") if baseline else script
    program, session = ["sh", "-c", script, "-", "{ids}", "{results}", "{model}"], None
    run = partial(run, model="new", baseline_model=baseline)
    for _ in range(2):
        with pytest.raises(ClientError, match="none of") as stopped:
            run(program=program, session=session)
        session = stopped.value.session_id
    result = run(program=program, session=session).result
    assert result.cost == len(lines_of("paid.txt")) > result.scored


def test_a_run_is_not_resumed_away_from_its_files(run):
    plan(faults={"1": "silent"})
    with pytest.raises(ClientError, match="wrote nothing") as stopped:
        run()
    session = stopped.value.session_id
    with pytest.raises(InputError, match="give the --folder that it began with"):
        run(session=session, folder=Path("elsewhere"))
    assert len(starts()) == 1
    Path("elsewhere", session).mkdir(parents=True)
    assert run(session=session, folder=Path("elsewhere")).session["status"] == "finished"


def test_scores_that_come_from_the_background_are_waited_for(run):
    script = """cat "$1" >> paid.txt; (sleep 0.5; sed 's/.*/{"id": "&", "score": 1}/' "$1" > "$2") &"""
    report = run(program=["sh", "-c", script, "-", "{ids}", "{results}"], width=None, budget=5, waves=1)
    assert report.result.scored == len(lines_of("paid.txt")) == 5


def table_program(header, first_start):
    """Writes a CSV that scores 1 at a cost of 1, but for the first start's first row."""
    script = f"""{{ echo {header}; [ -e paid.txt ] || first='1s/,.*/,{first_start}/'
        sed -e 's/$/,1,,1/' -e "$first" "$1"; }} > "$2.csv"; cat "$1" >> paid.txt"""
    return ["sh", "-c", script, "-", "{ids}", "{results}"]


@pytest.mark.parametrize("row", ["0,True,1", ",,1"])
def test_a_tables_failed_call_is_asked_again_and_paid_for(run, client, monkeypatch, row):
    monkeypatch.setattr("faqserve_client._waves.results.OTHER_READERS", [read_as_history])
    report = run(program=table_program("id,score,failed,cost", row), width=None, budget=12)
    assert set(scores_of(client, report.session_id).values()) == {1}
    assert report.result.cost == len(lines_of("paid.txt")) == 13


def test_an_unclear_failure_is_refused_and_a_missing_cost_is_named(run, monkeypatch, capfd):
    monkeypatch.setattr("faqserve_client._waves.results.OTHER_READERS", [read_as_history])
    run(program=table_program("id,score,failed,cost", "1,,"), width=None, budget=12)
    assert "1 score came without a cost" in capfd.readouterr().err
    Path("paid.txt").unlink()
    with pytest.raises(ClientError, match=r"line 2: `failed` says .* not '3'"):
        run(program=table_program("id,score,failed,cost", "0,3,1"), width=None, budget=12)


def test_tell_takes_a_file_for_each_of_a_pair(client, issues, tmp_path):
    session = client.create_session(issues, model="new", baseline="old", budget=4, waves=1)
    ids = [question.id for question in session.ask(4)]
    failed = [{"id": ids[0], "score": 0, "failed": "true", "cost": 10}]
    for name, more in (("baseline_score", []), ("score", failed)):
        lines = [{"id": id, name: int(name == "score"), name.replace("score", "cost"): 1} for id in ids]
        (file := tmp_path / f"{name}.jsonl").write_bytes(json_lines(more + lines))
        _send_files(session, [file], None)
    assert scores_of(client, session.id) == dict.fromkeys(ids, 1) and session.result.cost == 18


def test_a_cap_is_never_passed_where_a_question_has_a_bound(run):
    plan(costs={id: 0.1 + 2.9 * (1 - score) for id, score in SCORES.items()})
    result = run(width=None, max_cost=90, max_call_cost=3).result
    assert 60 < result.cost <= 90 and result.waves <= 5


def test_a_run_whose_cap_goes_on_failures_says_why_it_stopped(run, capfd):
    plan(always="fail", costs=dict.fromkeys(IDS, 1))
    result = run(width=None, max_cost=12, max_call_cost=1, waves=1).result
    assert len(lines_of("paid.txt")) == result.cost == 12 and "cap had no room" in capfd.readouterr().err


def test_a_suite_goes_on_and_counts_what_a_failed_wave_cost(run, issues):
    suite = {"bank": f"a={issues},b={issues}", "width": None, "budget": 160, "waves": 2}
    plan(always="outage")
    with pytest.raises(ClientError) as stopped:
        run(**suite, model="again")
    plan()
    result = run(**suite, model="again", study=stopped.value.study_id).result
    assert result.calls == 160 < len(lines_of("paid.txt")) == 2 * result.cost


def test_a_suites_waves_name_their_task_and_are_numbered_in_turn(run, issues, capfd):
    first = run(bank=f"a={issues},b={issues}", model="counted", width=None, budget=120, waves=3)
    run(bank=f"a={issues},b={issues}", model="counted", width=None, budget=200, extend=first.study_id)
    said = capfd.readouterr().err
    for task in "ab":
        waves = list(map(int, re.findall(rf"^{task}: wave (\d+):", said, re.M)))
        assert len(waves) > 1 and waves == list(range(1, len(waves) + 1)), said


def test_a_history_may_have_a_row_for_each_question_and_a_bad_one_is_refused(run, client, capfd):
    bank = client.add_bank("bare", questions=("questions.csv", "\n".join(["id", *IDS]).encode()))["name"]
    Path("bad.csv").write_text(f"model,{IDS[0]},{IDS[1]}\na,1,0\nb,1,1\nc,0,100\n")
    with pytest.raises(InputError, match=r"--history cannot be read: bad.csv, line 4"):
        run(bank=bank, history="bad.csv")
    assert not starts()
    rows = (["id", *(f"agent-{n}" for n in range(len(HISTORY)))], *zip(IDS, *HISTORY, strict=True))
    Path("turned.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    for model in ("first", "second"):
        run(bank=bank, history="turned.csv", model=model, width=None, budget=30)
        said = capfd.readouterr().err
        assert "200 of 200 questions match" in said and "without that history" not in said


def test_gates_pairs_and_suites(run, client, issues):
    assert run(width=None, threshold=0.95).exit_code == 1
    script = 'while read -r id; do echo "{\\"id\\": \\"$id\\", \\"score\\": $3}"; done < "$1" > "$2"'
    shell = ["sh", "-c", script, "-", "{ids}", "{results}"]
    paired = run("{model}", program=shell, model="0.75", baseline_model="0.25", width=None, budget=40)
    assert paired.result.low < 0.5 < paired.result.high and paired.result.estimate > 0.3
    suite = run("{task}", program=shell, bank=f"1={issues},0={issues}", width=None)
    assert {name: task.estimate for name, task in suite.result.tasks.items()} == {"1": 1, "0": 0}


def test_ids_and_texts_reach_the_program_only_in_files(run, client, bank):
    nasty = ["$(touch owned)", "a b; touch owned", "{results}", "é'\"`"]
    client.add_bank(bank, questions=("q.jsonl", json_lines({"id": id, "text": f"{id}\n"} for id in nasty)))
    copy = (
        "import json, sys; questions = map(json.loads, open(sys.argv[1])); "
        "lines = [{'id': q['id'], 'score': q['text'].strip() == q['id']} for q in questions]; "
        "print(*map(json.dumps, lines), sep='\\n', file=open(sys.argv[2], 'w'))"
    )
    report = run(program=[sys.executable, "-c", copy, "{questions}", "{results}"], bank=bank, width=None)
    assert scores_of(client, report.session_id) == dict.fromkeys(nasty, 1) and not Path("owned").exists()


@pytest.mark.parametrize(
    ("program", "options", "words"),
    [
        ([], {}, "give the program after --"),
        (["no-such-program", "{ids}", "{results}"], {}, "was not found"),
        (AGENT[:3], {}, "need {results}"),
        ([*AGENT[:2], "{results}"], {}, "need {ids} or {questions}"),
        (AGENT, {"baseline_model": "old"}, "need {model}"),
        (AGENT, {"bank": "absent"}, "there is no bank 'absent'"),
    ],
)
def test_mistakes_are_refused_before_the_program_starts(run, program, options, words):
    with pytest.raises(InputError, match=re.escape(words)):
        run(program=program, **options)
    assert not starts()


@pytest.fixture
def faqserve(client, issues, tmp_path, monkeypatch):
    """The `faqserve` command with no server running, beside files of the issues and their history."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FAQSERVE_URL", raising=False)
    Path("issues.faqbank").write_bytes(client.download(f"/v1/banks/{issues}/export"))
    Path("issues.jsonl").write_bytes(json_lines({"id": id} for id in IDS))

    def start(*words):
        # To files, since a program that outlives the command would hold a pipe open.
        with Path("out.txt").open("w") as out, Path("err.txt").open("w") as err:
            return subprocess.Popen(
                [sys.executable, "-m", "faqserve.cli.main", *words], stdout=out, stderr=err
            )

    return start


def test_a_kill_in_each_wave_loses_nothing_and_pays_nothing_twice(faqserve):
    plan(faults={"1": "kill both", "2": "kill the run", "3": "kill both"})
    flags = ["run", "command", "--questions", "issues.jsonl", "--history", "issues.faqbank", "--json"]
    assert faqserve(*flags, "--width", "0.08", "--draw-seed", "0", "--", *AGENT).wait(120) == -9
    [session] = re.findall(r"#/sessions/(\w+)", Path("err.txt").read_text())
    again = [*flags, "--session", session, "--", *AGENT]
    assert faqserve(*again).wait(120) == -9
    waiting = faqserve(*again)
    wait_until(lambda: "still at work" in Path("err.txt").read_text())
    Path("go on").touch()
    assert waiting.wait(120) == -9
    assert faqserve(*again).wait(120) == 0, Path("err.txt").read_text()
    result, paid = json.loads(Path("out.txt").read_text())["result"], lines_of("paid.txt")
    assert (result["waves"], result["scored"], result["cost"]) == (3, len(set(paid)), 0.5 * len(paid))
    assert len(paid) == len(set(paid))


def test_waves_by_hand_with_no_server(faqserve):
    def said(*words, code=0):
        assert faqserve(*words).wait(120) == code, Path("err.txt").read_text()
        return Path("out.txt").read_text()

    plan()
    flags = ["--questions", "issues.jsonl", "--history", "issues.faqbank", "--threshold", "0.2"]
    session = said("start", "--model", "mine", *flags, "--waves", "1", "--budget", "60").strip()
    ids = said("ask", session, "--ids").splitlines()
    Path("some.txt").write_text("\n".join(ids[5:]))
    subprocess.run([*AGENT[:2], "some.txt", "first", "1", "csv"], check=True)
    said("tell", session, "first.csv")
    assert "5 questions got no score" in Path("err.txt").read_text()
    Path("rest.txt").write_text(said("ask", session, "--ids", "--reclaim"))
    assert sorted(lines_of("rest.txt")) == sorted(ids[:5])
    subprocess.run([*AGENT[:2], "rest.txt", "second", "1", "swebench"], check=True)
    assert said("tell", session, "second").startswith("PASS")
    result = json.loads(said("gate", session, "--json"))["result"]
    assert result["scored"] == len(ids)
