"""Sampling models and money, through every runner. The mock's replies are simulated coin flips."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest

import faqserve
from faqserve_client import InputError, ScoringError
from faqserve_client.harnesses import endpoint, inspect
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from tests.harnesses.chat_mock import chat_mock, completion, number_in
from tests.harnesses.conftest import json_lines, require, row_scores
from tests.harnesses.lm_eval_tasks import scripted, write_tasks

SIZE = 6
PRICE, COST = (1e5, 1e6), 2.7
"""The mock counts 7 tokens in and 2 out."""


def flip(body):
    """As a real server does, it gives the same reply for the same prompt and seed."""
    number = number_in(body)
    coin = random.Random(f"{number} {body['seed']}" if "seed" in body else None)
    return 200, {}, completion(f"Answer: {number + (coin.random() < 0.5)}")


def add_sums(client, bank, size):
    sums = (
        {"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1, "group": "ab"[n % 2]} for n in range(size)
    )
    client.add_bank(bank, questions=("q.jsonl", json_lines(sums)))


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr("faqserve_client._llm.chat._FIRST_WAIT_SECONDS", 0.001)
    with chat_mock() as running:
        running.interfere = flip
        yield running


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    require("lm_eval")
    write_tasks(folder := tmp_path_factory.mktemp("tasks"))
    return folder


@pytest.fixture
def where(server, bank):
    return {"url": server.url, "bank": bank, "progress": False, "draw_seed": 0}


@pytest.fixture
def by_endpoint(client, bank, mock, where):
    add_sums(client, bank, SIZE)

    def run(generation, **options):
        model = endpoint.EndpointModel("p50", mock.url, parameters=generation)
        return endpoint.evaluate(model, concurrency=3, **where | options)

    return run


@pytest.fixture
def by_lm_eval(tasks, mock, where):
    def run(generation, **options):
        given = {"filter": "last", "apply_chat_template": True, "limit": SIZE, "gen_kwargs": generation}
        arguments = {"model": "p50", "base_url": f"{mock.url}/chat/completions", "max_retries": 1}
        model = LmEvalModel("local-chat-completions", arguments)
        return LmEvalTask("write", tasks, **given).evaluate(model, questions_per_batch=3, **where | options)

    return run


@pytest.fixture
def by_inspect(mock, where, tmp_path, monkeypatch):
    require("inspect_ai"), require("openai")
    shutil.copy(Path(__file__).with_name("inspect_sampled_task.py"), tmp_path / "cached.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOCK_API_KEY", "none")
    for variable in ("XDG_DATA_HOME", "INSPECT_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))

    def run(generation, **options):
        given = {"eval_args": {"max_retries": 0, "model_base_url": mock.url, **generation}, "concurrency": 3}
        return inspect.evaluate("cached.py", "openai-api/mock/p50", **given | where | options)

    return run


@pytest.fixture(params=["by_endpoint", "by_lm_eval", "by_inspect"])
def run(request):
    return request.getfixturevalue(request.param)


def test_every_repeat_is_a_fresh_sample_also_after_a_resume(run, mock, client):
    warm = {"temperature": 0.7, "seed": 1}
    mock.interfere = lambda body: flip(body) if len(mock.seen) <= 12 else (401, {}, {"error": "wrong key"})
    with pytest.raises(Exception, match=r"401|wrong key") as stopped:
        run(warm, budget=30, attempts=1)
    mock.interfere, refused = flip, len(mock.seen) - 12
    report = run(warm, session=stopped.value.session_id, budget=30)
    draws = client.session(report.session_id).draws()
    assert (report.result.target, report.result.labels, len(draws)) == ("expected", 30, 30)
    assert len({body["seed"] for body in mock.seen}) == len(mock.seen) >= 30 + refused
    assert (
        "5.0 full runs: 30 on 6 questions" in report.to_markdown() and "| exact |" not in report.to_markdown()
    )


def test_sampling_follows_the_temperature_and_keeps_to_one_run_unless_asked(run, mock, capsys):
    cold = run({"temperature": 0})
    assert (cold.result.target, cold.result.stop_reason) == ("run", "exhausted")
    assert "not sampled: the temperature is 0" in capsys.readouterr().err
    detected = run({"temperature": 0.7}, width=0.6)
    assert (detected.result.target, detected.result.scored, len(mock.seen)) == ("expected", SIZE, 2 * SIZE)
    said = capsys.readouterr().err
    assert "sampled: the temperature is 0.7" in said and "stops at one full run's 6 calls" in said
    with pytest.raises(Exception, match="has spent its budget"):
        run({"temperature": 0.7}, width=0.5, extend=detected.session_id)
    asked = run({"temperature": 0.7}, width=0.6, sampled=True)
    assert asked.result.stop_reason == "width" and asked.result.scored > SIZE


def test_a_cap_is_kept_and_failed_calls_are_paid_for(run, mock):
    with pytest.raises(InputError, match="--max-cost needs the price"):
        run({"temperature": 1}, max_cost=30)
    assert not mock.seen
    cut_off = completion("Let me")
    cut_off["choices"][0]["finish_reason"] = "error"
    mock.interfere = lambda body: (200, {}, cut_off) if len(mock.seen) == 2 else flip(body)
    report = run({"temperature": 1}, max_cost=90, price=PRICE)
    result, calls = report.result, len(mock.seen)
    assert (result.stop_reason, result.scored, result.tokens) == ("cost", calls - 1, 9 * calls)
    unspent = report.session["max_call_cost"] or 10
    assert 90 - unspent < result.cost == pytest.approx(COST * calls) and result.cost <= 90
    assert report.details["usage"] == pytest.approx(
        {"requests": calls, "input_tokens": 7 * calls, "output_tokens": 2 * calls, "cost": COST * calls}
    )
    assert (
        f"| Cost | {result.cost:.2f} (the cap is 90.00; a full run would cost about " in report.to_markdown()
    )


def test_a_cap_on_tokens_that_nobody_counts_stops_at_the_first_reply(run, mock):
    mock.interfere = lambda body: (200, {}, completion("Answer: 1") | {"usage": None})
    with pytest.raises(ScoringError, match="came without its tokens"):
        run({"temperature": 1}, max_tokens_total=1000)
    assert len(mock.seen) == 1


def test_a_single_run_keeps_its_seed_and_a_session_its_setting(by_endpoint, mock, client, bank, capsys):
    report = by_endpoint({"seed": 5})
    assert sorted(map(number_in, mock.seen)) == list(range(SIZE)) and {b["seed"] for b in mock.seen} == {5}
    assert report.result.low < report.result.high and "| exact |" not in report.to_markdown()
    assert "all 6 questions are asked" in capsys.readouterr().err
    plain = client.create_session(bank, "p50", seed=0)
    with pytest.raises(InputError, match="has sampled=False"):
        by_endpoint({}, session=plain.id, sampled=True)
    assert by_endpoint({}, session=plain.id).result.stop_reason == "exhausted"
    assert by_endpoint({}, method="paper", budget=3).result.target == "run"
    assert "paper's method cannot" in capsys.readouterr().err


def test_what_a_failure_rule_costs_is_counted(by_endpoint, mock):
    mock.interfere = lambda body: (200, {}, completion(None)) if number_in(body) == 2 else None
    report = by_endpoint({"temperature": 0}, failure_score=0, max_cost=100, price=PRICE)
    assert report.details["failed"] == 1 and len(mock.seen) > SIZE
    assert report.result.cost == pytest.approx(COST * len(mock.seen))


def test_inspect_counts_every_attempt_at_its_own_prices(by_inspect, mock, where):
    from inspect_ai.model import ModelCost, ModelInfo, set_model_info

    cost = ModelCost(input=PRICE[0], output=PRICE[1], input_cache_write=0, input_cache_read=0)
    set_model_info("openai-api/mock/p51", ModelInfo(cost=cost))
    given = {"eval_args": {"model_base_url": mock.url, "max_retries": 0}, "task_args": {"flaky": True}}
    mock.interfere = lambda body: (200, {}, completion("Answer: 1") | {"model": "p51"})
    report = inspect.evaluate("cached.py", "openai-api/mock/p51", budget=2, max_cost=99, **given, **where)
    assert len(mock.seen) == 8 and report.result.cost == pytest.approx(8 * COST)


def test_a_resumed_inspect_run_uses_new_epochs(by_inspect, client):
    from inspect_ai.log import read_eval_log

    first = by_inspect({}, budget=6)
    session = client.create_session(
        first.session["bank"], first.session["model"], sampled=True, budget=12, seed=0
    )
    session.tell(dict.fromkeys(session.ask(6), 1))
    [log] = map(read_eval_log, by_inspect({}, session=session.id).details["logs"])
    assert len(log.samples) == 6 and min(sample.epoch for sample in log.samples) > 1


@pytest.mark.parametrize("own_seed", [{}, {"seed": 7}])
def test_a_local_lm_eval_model_is_not_replayed_by_its_seeds(tasks, where, own_seed):
    import torch

    numbers = []

    def reply(request):
        numbers.append(request.args[1].get("seed") or (torch.rand(2).tolist()[0], random.random()))
        return "1"

    given = {"filter": "last", "limit": SIZE, "gen_kwargs": {"do_sample": True, **own_seed}}
    task, model = LmEvalTask("write", tasks, **given), scripted(reply=reply)
    for _ in range(2):
        assert task.evaluate(model, name="m", budget=9, **where).result.target == "expected"
    parts = numbers if own_seed else [part for pair in numbers for part in pair]
    assert len(numbers) == 18 and len(set(parts)) == len(parts)
    with pytest.raises(InputError, match="reports no tokens"):
        task.evaluate(model, name="m", max_tokens_total=100, **where)


def test_pipes_and_sheets_go_by_draw(client, command, bank, tmp_path):
    add_sums(client, bank, 2)
    id = command("start", "--bank", bank, "--model", "m", "--sampled", "--budget", 8).stdout.strip()
    asked = [json.loads(line) for line in command("ask", id, "--count", 4).stdout.splitlines()]
    faults = {'give the "draw"': {"draw": None}, "did not ask": {"id": "q9"}, "cost must be": {"cost": -1}}
    for words, fault in faults.items():
        with pytest.raises(InputError, match=f"line 2: .*{words}"):
            command("tell", id, input=json_lines([asked[0] | {"score": 1}, asked[1] | {"score": 1} | fault]))
    lines = json_lines(each | {"score": each["draw"] / 10, "cost": 2} for each in asked)
    command("tell", id, input=lines)
    assert "had a score already" in command("tell", id, input=lines).stderr
    command("ask", id, "--count", 4, "--sheet", sheet := tmp_path / "batch.csv")
    header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines())
    filled = [[*row[:-1], int(row[header.index("draw")]) / 10] for row in reversed(rows)]
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([header, *filled])
    command("tell", id, "--sheet", sheet)
    session = client.session(id)
    assert [draw["score"] for draw in session.draws()] == [n / 10 for n in range(8)]
    assert session.result.cost == 8 and "exact" not in command("session", "show", id).stdout


def test_a_solvers_own_temperature_counts_and_a_log_with_repeats_can_be_read(by_inspect, mock, where, client):
    from inspect_ai import Task
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate

    samples = [Sample(f"{n} plus one?", target=f"Answer: {n + 1}") for n in range(3)]
    task = Task(samples, solver=generate(temperature=0.7), scorer=includes(), epochs=2, name="warm")
    given = {"eval_args": {"model_base_url": mock.url, "temperature": 0}, "budget": 9, "concurrency": 1}
    report = inspect.evaluate(task, "openai-api/mock/p50", **given, **where)
    assert (report.result.target, len(mock.seen), report.result.tokens) == ("expected", 18, 18 * 9)
    draws = client.session(report.session_id).draws()
    assert row_scores(faqserve.read_bank("logs")) == {d["question"]: d["score"] for d in reversed(draws)}
