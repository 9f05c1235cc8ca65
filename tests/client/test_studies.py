"""Suites, races, further metrics, subsets and extensions, from both clients and the command line."""

import asyncio
import json
import threading
import zlib
from collections import Counter
from itertools import count, groupby
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from faqserve_client import AsyncClient, InputError, Observation, ScoringError
from faqserve_client._scoring import call_clock
from faqserve_client.cli import app
from tests.server.samples import QUESTIONS, truth

TASKS = {"one": "sample", "two": {"bank": "sample", "weight": 3, "subset": [f"q{n}" for n in range(40)]}}
IDS = [f"q{n}" for n in range(QUESTIONS)]
QUIET = {"progress": False, "seed": 0}


def on_task(task, question):
    return truth(task + question.id)


def of_model(model, question):
    """The model `pN` is right on about N percent of the questions."""
    return float(zlib.crc32(question.id.encode()) % 100 < int(model[1:]))


def counting(score, calls):
    def counted(*given):
        calls.append((*given[:-1], given[-1].id))
        return score(*given)

    return counted


@pytest.fixture
def command(server):
    def run(*words):
        return CliRunner().invoke(app, [*map(str, words), "--url", server.url], catch_exceptions=False)

    return run


def test_a_suite_is_extended_to_the_exact_scores_and_pays_once(client, command):
    calls = []
    first = client.evaluate_suite(TASKS, "m", counting(on_task, calls), budget=50, concurrency=4, **QUIET)
    assert (first.calls, len(calls), first.stop_reason) == (50, 50, "budget")
    assert command("study", "extend", first.study_id, "--budget", 500).exit_code == 0

    last = client.evaluate_suite(score=counting(on_task, calls), study_id=first.study_id, progress=False)

    one, two = (
        sum(truth(task + id) for id in ids) / len(ids) for task, ids in (("one", IDS), ("two", IDS[:40]))
    )
    assert len(calls) == len(set(calls)) == QUESTIONS + 40
    assert [task.estimate for task in last.tasks.values()] == pytest.approx([one, two])
    assert last.overall.estimate == pytest.approx((one + 3 * two) / 4)
    assert last.earlier[0].estimate == first.overall.estimate
    shown = command("study", "show", first.study_id).stdout
    assert f"Overall score {last.overall.estimate:.3f} (the tasks' weighted mean)" in " ".join(shown.split())
    assert "extended" in shown and first.study_id in command("study", "list").stdout
    with pytest.raises(InputError, match="has budget=500, not 50"):
        client.evaluate_suite(TASKS, "m", on_task, study_id=first.study_id, budget=50)


def test_a_task_that_fails_is_withdrawn_but_a_model_that_is_down_stops_the_suite(client):
    def failing(*broken):
        return lambda task, question: 1 / 0 if task in broken else on_task(task, question)

    with pytest.warns(UserWarning, match="the task 'one' failed"):
        result = client.evaluate_suite(TASKS, "m", failing("one"), attempts=1, **QUIET)
    assert result.overall is None and "ZeroDivisionError" in result.failed["one"]
    assert (result.tasks["one"].scored, result.tasks["two"].stop_reason) == (0, "exhausted")
    assert client.study(result.study_id).line.endswith("of a full run | 1 task withdrawn")

    with pytest.raises(ScoringError) as stopped:
        client.evaluate_suite(TASKS, "m", failing("one", "two"), attempts=1, budget=20, **QUIET)
    resumed = client.evaluate_suite(score=on_task, study_id=stopped.value.study_id, progress=False)
    assert resumed.calls == 20 and not resumed.failed


def test_a_race_asks_one_model_at_a_time(client):
    calls, models = [], ["p30", "p85", "p50"]
    choice = client.select_best("sample", models, counting(of_model, calls), concurrency=4, **QUIET)
    assert (choice.best, choice.decided, choice.contenders) == ("p85", True, ("p85",))
    assert choice.calls == len(calls) == len(set(calls)) < 3 * QUESTIONS
    assert Counter(model for model, _ in calls) == {name: own.labels for name, own in choice.models.items()}
    assert len(list(groupby(model for model, _ in calls))) < len(calls) / 8


def meeting(score, members, seen):
    """Each member's first call waits until all have one in flight. `seen` gets the numbers in flight."""
    barrier, lock, firsts, flying = threading.Barrier(members, timeout=60), threading.Lock(), set(), []

    def met(member, question):
        with lock:
            first = member not in firsts
            firsts.add(member)
            flying.append(member)
            seen.append(len(flying))
        if first:
            barrier.wait()
        with lock:
            flying.remove(member)
        return score(member, question)

    return met


def test_tasks_and_models_with_nothing_to_load_share_the_calls_in_flight(client):
    seen, shared = [], {"concurrency": 3, "attempts": 1, **QUIET}
    assert client.evaluate_suite(TASKS, "m", meeting(on_task, 2, seen), budget=60, **shared).calls == 60
    models = ["p30", "p85", "p50"]
    assert (
        client.select_best("sample", models, meeting(of_model, 3, seen), load_calls=0, **shared).best == "p85"
    )
    assert max(seen) == 3


def test_a_session_ends_though_its_newest_calls_are_stuck(client, monkeypatch):
    monkeypatch.setattr(call_clock, "LEAST_PATIENCE_SECONDS", 0.2)
    released = threading.Event()

    def score(question):
        # A run to this width begins with 30 questions.
        if question.draw in (28, 29):
            released.wait()
        return 1

    try:
        # One place is left beside the stuck calls, so no other answer can come late and be missing too.
        result = client.evaluate("sample", "m", score, width=0.6, concurrency=3, progress=False)
    finally:
        released.set()
    assert (result.stop_reason, result.missing) == ("width", 2)


def test_a_suite_ends_without_a_call_that_is_stuck(client, monkeypatch):
    monkeypatch.setattr(call_clock, "LEAST_PATIENCE_SECONDS", 0.2)
    numbers, released = count(), threading.Event()

    def score(task, question):
        if next(numbers) == 2:
            released.wait()
        return on_task(task, question)

    try:
        result = client.evaluate_suite(TASKS, "m", score, width=0.25, concurrency=4, **QUIET)
    finally:
        released.set()
    assert (result.stop_reason, sum(task.missing for task in result.tasks.values())) == ("width", 1)
    assert result.overall.width <= 0.25 and result.calls < QUESTIONS + 39


@pytest.mark.parametrize(("seconds", "loads"), [(600, 3), (0, None)])
def test_a_race_measures_what_a_load_costs(client, monkeypatch, seconds, loads):
    now, loaded = [0.0], []
    monkeypatch.setattr(call_clock, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def score(model, question):
        if loaded[-1:] != [model]:
            loaded.append(model)
            now[0] += seconds
        now[0] += 1
        return of_model(model, question)

    assert client.select_best("sample", ["p60", "p70", "p65"], score, **QUIET).best == "p70"
    assert len(loaded) == loads if loads else len(loaded) > 3


def test_the_async_client_gives_the_same_results(server, client):
    async def score(task, question):
        return on_task(task, question)

    async def main():
        async with AsyncClient(server.url) as other:
            suite = await other.evaluate_suite(TASKS, "m", score, budget=30, **QUIET)
            race = await other.select_best("sample", ["p80", "p79"], of_model, budget=20, **QUIET)
            study = await other.study(suite.study_id)
            return suite, race, [result async for result in study.events()]

    suite, race, events = asyncio.run(main())
    assert suite.overall == client.evaluate_suite(TASKS, "m", on_task, budget=30, **QUIET).overall
    assert events[-1].overall == suite.overall
    assert not race.decided and set(race.contenders) == {"p80", "p79"} and race.calls <= 20


def test_a_loop_of_ones_own(client, command):
    study = client.create_suite(TASKS, "m", budget=1000, seed=0)
    questions = study.ask(8)
    study.renew()
    for _ in range(4):
        questions = study.tell(
            {question: on_task(question.member, question) for question in questions}, ask=8
        )
    stopped = json.loads(command("study", "stop", study.id, "--json").stdout)
    assert stopped["result"]["calls"] >= 20 and stopped["result"]["overall"]["interval"] == "anytime"
    assert list(study.events())[-1].stop_reason == "stopped"


def test_a_session_with_further_metrics_is_extended(client, command):
    def parts(id):
        return 2 * truth(id), 2 + int(id[1:]) % 2

    def score(question):
        metrics = {"points": 10 * truth(question.id * 2), "parts": parts(question.id)}
        return Observation(truth(question.id), metrics=metrics)

    calls, metrics = [], {"points": {"scale": [0, 10]}, "parts": {"most": 3}}
    first = client.evaluate("sample", "m", counting(score, calls), metrics=metrics, budget=30, **QUIET)
    assert (
        all(own.low < own.estimate < own.high for own in first.metrics.values()) and len(first.metrics) == 2
    )
    command("session", "extend", first.session_id, "--budget", 500)

    last = client.evaluate(score=counting(score, calls), session_id=first.session_id, progress=False)

    assert len(calls) == QUESTIONS and last.earlier[0].estimate == first.estimate
    above, below = map(sum, zip(*map(parts, IDS), strict=True))
    points = sum(10 * truth(id * 2) for id in IDS) / QUESTIONS
    assert [own.estimate for own in last.metrics.values()] == pytest.approx([points, above / below])
    shown = command("session", "show", first.session_id).stdout
    assert f"points {points:.2f} exact parts {above / below:.3f} exact" in " ".join(shown.split())
    with pytest.raises(ScoringError, match="without the session's metric 'parts'"):
        client.evaluate("sample", "m", lambda question: 1, metrics=metrics, **QUIET)
