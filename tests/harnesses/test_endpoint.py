"""The endpoint runner and the release gate, against a real server and a mock that can misbehave."""

import json
import time
from collections import Counter

import pytest

from faqserve_client import InputError, ScoringError
from faqserve_client._llm.chat import ChatError
from faqserve_client.harnesses.endpoint import EndpointModel, evaluate, graders
from tests.harnesses.chat_mock import chat_mock, completion, number_in
from tests.harnesses.conftest import json_lines, scores_of
from tests.servers import free_port, run_command


@pytest.fixture(scope="module")
def sums(client):
    """200 questions, of which the last 20 are a group. `old` is right on 60% of them, by the mock's rule."""
    questions = [
        {"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1, "group": "late" if n >= 180 else "early"}
        for n in range(200)
    ]
    history = [{"model": "old", "question": f"q{n}", "score": int(n % 100 < 60)} for n in range(200)]
    history.append({"model": "patchy", "question": "q0", "score": 1})
    client.add_bank("sums", ("h.jsonl", json_lines(history)), questions=("q.jsonl", json_lines(questions)))
    return "sums"


@pytest.fixture
def mock():
    with chat_mock() as running:
        yield running


@pytest.fixture
def run(server, sums, mock):
    def run(model="p60", **options):
        given = {"url": server.url, "bank": sums, "progress": False, "draw_seed": 0, "concurrency": 16}
        return evaluate(EndpointModel(model, mock.url), **given | {"sampled": False} | options)

    return run


def test_totals_and_the_key(server, client, command, sums, mock, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", "sk-secret")
    session = client.create_session(sums, "made in the dashboard", budget=30)
    flags = ["--key-env", "MY_KEY", "--price", 2, 10, "--replies", tmp_path / "r.jsonl", "--json"]
    done = command("endpoint", "--session", session.id, "--base-url", mock.url, "--model=p60", *flags)
    usage = json.loads(done.stdout)["usage"]
    assert usage == {"requests": 30, "input_tokens": 210, "output_tokens": 60, "cost": pytest.approx(1020e-6)}
    assert all(score == (int(id[1:]) % 100 < 60) for id, score in scores_of(client, session.id).items())
    assert {request["key"] for request in mock.seen} == {"Bearer sk-secret"}
    assert not any(
        b"sk-secret" in file.read_bytes() for file in server.log.parent.iterdir() if file.is_file()
    )
    assert len((tmp_path / "r.jsonl").read_text().splitlines()) == 30


def test_a_providers_key_goes_to_no_stranger(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://proxy.example/v1/")
    expected = {
        "https://api.openai.com/v1/": "OPENAI_API_KEY",
        "https://proxy.example/v1": "OPENAI_API_KEY",
        "http://localhost:8080/v1": "OPENAI_API_KEY",
        "deepseek": "DEEPSEEK_API_KEY",
        "https://other.example/v1": None,
        "http://localhost.example/v1": None,
    }
    assert {url: EndpointModel("m", url).endpoint.key_variable for url in expected} == expected


def test_passing_faults_are_waited_out(client, run, mock):
    def interfere(body):
        if len(mock.seen) == 3:
            time.sleep(1)
        return {1: (429, {"Retry-After": "1.2"}, {}), 5: (503, {}, {})}.get(len(mock.seen))

    mock.interfere = interfere
    report = run("p100", budget=4, concurrency=1, timeout=0.5)
    assert list(scores_of(client, report.session_id).values()) == [1] * 4
    assert mock.seen[1]["at"] - mock.seen[0]["at"] >= 1.2 and len(mock.seen) >= 7


@pytest.mark.parametrize(
    "fault", [(400, {}, {"error": "too long"}), (200, {}, completion(None)), (500, {}, {})]
)
def test_a_failed_call_is_not_scored_without_a_rule(client, run, mock, fault):
    mock.interfere = lambda body: (
        fault
        if number_in(body) == number_in(mock.seen[min(2, len(mock.seen) - 1)]) and len(mock.seen) > 2
        else None
    )
    options = {"budget": 6, "concurrency": 1, "attempts": 1}
    with pytest.raises(ScoringError) as stopped:
        run("p100", **options)
    assert list(scores_of(client, stopped.value.session_id).values()) == [1, 1]
    ruled = run("p100", failure_score=0, **options)
    assert Counter(scores_of(client, ruled.session_id).values()) == {1: 5, 0: 1}
    assert ruled.details["failed"] == 1


@pytest.mark.parametrize(
    "options", [{"threshold": 0.9}, {"width": 0.01}, {"budget": 20, "add_to_history": True}]
)
@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ((401, {}, {"error": "wrong key"}), ChatError, "wrong key"),
        ((400, {}, {"error": "no such parameter"}), ScoringError, "in a row failed"),
    ],
)
def test_a_failure_rule_never_scores_a_dead_model(client, run, mock, options, fault, error, words):
    mock.interfere = lambda body: fault
    with pytest.raises(error, match=words) as stopped:
        run(failure_score=0, **options)
    assert (
        not scores_of(client, stopped.value.session_id)
        and not client.session(stopped.value.session_id).finished
    )


def test_the_gate_stops_early_and_exits_with_its_verdict(server, sums, mock, tmp_path):
    def gate(model, *flags, url=server.url, base_url=mock.url):
        where = ["--url", url, "--bank", sums, "--base-url", base_url, "--draw-seed", 0, "--no-sampled"]
        return run_command("endpoint", *where, "--model", model, *flags, module="faqserve_client.cli")

    summary = tmp_path / "summary.md"
    passed = gate(
        "p95", "--not-worse-than", "old", "--margin", 0.01, "--summary", summary, "--name", "a|`<b>"
    )
    assert passed.returncode == 0 and len(mock.seen) < 100
    assert passed.stdout.startswith("PASS: a|`<b> on sums (above 0.59)")
    assert (
        "### ✅ Pass: `` a¦`<b> `` on `sums`" in summary.read_text() and "| `late` |" in summary.read_text()
    )
    assert gate("p10", "--threshold", 0.62).returncode == 1
    assert gate("p60", "--threshold", 0.62, "--budget", 10).returncode == 3
    assert gate("p60", "--threshold", 62).returncode == 2
    nobody = f"http://127.0.0.1:{free_port()}"
    assert gate("p60", "--threshold", 0.5, url=nobody).returncode == 4
    assert (
        gate("p60", "--threshold", 0.5, "--attempts", 1, "--failure-score", 0, base_url=nobody).returncode
        == 4
    )


def test_a_tie_passes_even_at_the_end_of_the_scale(run):
    # A tie gets a verdict by chance on some draws, and only answers in turn let the seed fix them.
    for report in (run("p60", not_worse_than="old", concurrency=1), run("p100", threshold=1)):
        assert (report.gate, report.result.verdict, report.result.stop_reason) == ("pass", None, "exhausted")
    assert run("p99", threshold=1).gate == "fail"


def test_the_reference_must_be_complete_and_is_averaged_like_the_run(run, mock):
    with pytest.raises(InputError, match="scores for 1 of 200"):
        run(not_worse_than="patchy")
    with pytest.raises(InputError, match="Complete rows: 'old'"):
        run(not_worse_than="olde")
    with pytest.raises(InputError, match="--margin goes with"):
        run(margin=0.1)
    assert not mock.seen
    macro = run(not_worse_than="old", average="macro", budget=1)
    assert macro.session["threshold"] == pytest.approx((120 / 180 + 0) / 2)


def test_a_paired_gate_judges_the_difference(run, mock):
    report = run("p90", baseline=EndpointModel("p40", mock.url), margin=0.05)
    assert (report.gate, report.session["threshold"]) == ("pass", -0.05) and report.result.scored < 100
    asked = [{number_in(body) for body in mock.seen if body["model"] == name} for name in ("p90", "p40")]
    # The baseline is not asked the questions that were out at the finish.
    assert asked[1] <= asked[0] and len(asked[0]) <= report.result.scored + report.result.missing


def test_the_users_own_grader(client, run, tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "def half(question, reply):\n    return 0.5 * ('Answer' in reply)\n"
    )
    assert set(scores_of(client, run(grader=f"{file}:half", budget=3).session_id).values()) == {0.5}
    with pytest.raises(ScoringError, match="the grader failed"):
        run(grader=lambda question, reply: 1 / 0, failure_score=0)
    with pytest.raises(InputError, match="clearly one choice"):
        run(grader="choice")


def test_a_bar_may_point_down(command, run, sums, mock):
    def wrong(question, reply):
        return not graders.numeric(question, reply)

    # The last is a tie, which fails by chance on some draws. Only answers in turn let the seed fix them.
    gates = [run(model, grader=wrong, at_most=0.2, concurrency=1) for model in ("p0", "p100", "p80")]
    assert [report.gate for report in gates] == ["fail", "pass", "pass"]
    assert "at most" in gates[0].to_markdown()
    judged = command("gate", gates[0].session_id)
    assert judged.exit_code == 1 and "must be at most that" in judged.stdout
    with pytest.raises(InputError, match="points the other way"):
        run("p0", grader=wrong, session=gates[0].session_id, threshold=0.2)
    with pytest.raises(InputError, match="either"):
        run(at_most=0.2, threshold=0.1)


def test_a_gate_needs_the_references_parameters(server, client, bank, mock):
    questions = [{"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in range(5)]
    client.add_bank(bank, questions=("q.jsonl", json_lines(questions)))

    def run(parameters, **options):
        return evaluate(
            EndpointModel("p100", mock.url, parameters=parameters), url=server.url, bank=bank, **options
        )

    run({"temperature": 0.0, "seed": 1}, add_to_history=True)
    assert run({"temperature": 0, "seed": 2}, not_worse_than="p100").gate == "pass"
    with pytest.raises(InputError, match=r"no verdict.*max_tokens is 5"):
        run({"temperature": 0, "max_tokens": 5}, not_worse_than="p100")
