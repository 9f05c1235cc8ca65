"""Each runner keeps as many calls in flight as its harness would, and cancels those that it does not need."""

import itertools
import threading
import time

import pytest

import faqserve
from faqserve_client import Question, ScoringError
from faqserve_client._scoring.batches import Batch, Scoring
from faqserve_client._scoring.drivers import Workers
from faqserve_client._scoring.session_loop import LEAVING_SECONDS, Work
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from tests.harnesses.chat_mock import NEVER, number_in
from tests.harnesses.conftest import scores_of
from tests.harnesses.lm_eval_tasks import scripted
from tests.harnesses.served import SIZE
from tests.harnesses.served import mock as mock
from tests.harnesses.served import run as run
from tests.harnesses.served import tasks as tasks
from tests.servers import wait_until


def only(*runners):
    return pytest.mark.parametrize("run", runners, indirect=True)


class Crowd:
    """Holds the calls from the `first` on until `size` of them are there together, and notes the most."""

    def __init__(self, size, first=0):
        self._size, self._first, self._numbers = size, first, itertools.count()
        self._lock, self._full, self._there, self.most = threading.Lock(), threading.Event(), 0, 0

    def __call__(self, _):
        with self._lock:
            self._there += 1
            self.most = max(self.most, self._there)
            if self._there >= self._size:
                self._full.set()
        if next(self._numbers) >= self._first and not self._full.wait(20):
            self._full.set()
        time.sleep(0.02)
        with self._lock:
            self._there -= 1


def test_it_runs_exactly_as_wide_as_the_user_said(run, mock):
    mock.interfere = crowd = Crowd(40)
    report = run("p70", 40, budget=120)
    assert crowd.most == 40 and report.result.scored == len(mock.seen) == 120


def test_a_stuck_call_holds_up_no_other_and_is_cancelled_at_the_finish(run, client, mock, caplog):
    mock.interfere = lambda body: NEVER if body["messages"] == mock.seen[0]["messages"] else None
    report = run("p70", 8, width=0.2)
    result, usage = report.result, report.details["usage"]
    assert result.stop_reason == "width" and result.width <= 0.2 and result.missing >= 1
    assert [number_in(body) for body in wait_until(lambda: mock.hung_up)] == [number_in(mock.seen[0])]
    assert usage["cancelled"] >= 1 and usage["requests"] - usage["cancelled"] == result.scored
    # A call that is cancelled as it leaves may never arrive.
    assert result.scored < len(mock.seen) <= usage["requests"]
    assert "that the run cancelled" in report.to_markdown() and "Cancelled" not in caplog.text
    for log in report.details.get("logs", ()):
        assert len(faqserve.read_bank(log).cells.values) == result.scored


@only("lm-eval")
def test_one_refusal_discards_no_other_answer(run, client, mock):
    mock.interfere = lambda body: (400, {}, {}) if body["messages"] == mock.seen[0]["messages"] else None
    with pytest.raises(ScoringError) as stopped:
        run("p100", 16, attempts=1, draw_seed=0)
    assert len(scores_of(client, stopped.value.session_id)) == len(mock.seen) - 1 >= 15


@only("lm-eval")
def test_nor_does_it_beside_a_local_baseline(run, client, mock):
    mock.interfere = lambda body: (400, {}, {}) if body["messages"] == mock.seen[0]["messages"] else None
    with pytest.raises(ScoringError) as stopped:
        run("p100", 4, baseline=scripted(), attempts=1, draw_seed=0)
    assert len(scores_of(client, stopped.value.session_id)) == len(mock.seen) - 1 == 15


@only("lm-eval")
def test_a_task_marks_on_the_main_thread_where_its_signals_work(run):
    assert run("p100", 6, task="alarmed").result.estimate == pytest.approx(1)


def test_log_likelihoods_reach_their_own_questions(server, client, bank, tasks, mock, monkeypatch):
    """The mock's likelihoods depend on every token, and three prompts share a request."""
    monkeypatch.setattr("tests.harnesses.chat_mock.number_in", lambda body: 0)

    def likelihoods(body):
        sums = [itertools.accumulate(prompt) for prompt in body["prompt"]]
        lists = [[-(total % 97) / 10 for total in own] + [0] for own in sums]
        given = [{"token_logprobs": own, "top_logprobs": [{"a": 0}] * len(own)} for own in lists]
        return 200, {}, {"choices": [{"index": n, "logprobs": own} for n, own in enumerate(given)]}

    def scores(**arguments):
        arguments |= {"model": "p0", "tokenizer": "distilbert/distilgpt2", "base_url": mock.url}
        model = LmEvalModel("local-completions", arguments, batch_size=6)
        report = LmEvalTask("pick", tasks, metric="acc").evaluate(model, url=server.url, bank=bank)
        return scores_of(client, report.session_id)

    mock.interfere = likelihoods
    assert (together := scores(num_concurrent=5)) == scores() and 0 < sum(together.values()) < 40
    assert max(len(body["prompt"]) for body in mock.seen) == 6


@only("inspect")
def test_inspect_grows_its_connections_as_it_would_by_itself(run, mock):
    # It starts at 20, and doubles after a round that filled them.
    mock.interfere = lambda body: (first if len(mock.seen) <= 20 else later)(body)
    first, later = Crowd(20), Crowd(30, first=15)
    run("p70", None, eval_args={"adaptive_connections": 35}, budget=150, draw_seed=0)
    assert first.most == 20 and 30 <= later.most <= 35


@only("endpoint")
def test_an_endpoint_runner_settles_under_a_limit_of_calls_at_once(run, mock, monkeypatch):
    monkeypatch.setattr("faqserve_client._llm.chat._FIRST_WAIT_SECONDS", 0.01)
    slots, refused = threading.Semaphore(5), []

    def interfere(body):
        if not slots.acquire(blocking=False):
            refused.append(body)
            return 429, {}, {}
        time.sleep(0.05)
        return slots.release()

    mock.interfere = interfere
    assert run("p70", 64).result.estimate == pytest.approx(0.7) and len(refused) < SIZE / 2


def test_waves_are_asked_whole_however_few_calls_run_at_once(run, client, mock):
    report = run("p70", 4, width=0.15, waves=2, draw_seed=0)
    assert report.result.waves == 2 and report.result.scored > 40
    assert report.session["waves"] == 2 and report.result.stop_reason in ("width", "waves")


@only("endpoint", "lm-eval")
def test_a_known_bound_lets_a_capped_run_start_wide(run, mock):
    mock.interfere = crowd = Crowd(8)
    report = run("p70", 8, max_tokens_total=10_000, budget=20, draw_seed=0)
    longest = max(sum(len(message["content"]) for message in body["messages"]) for body in mock.seen)
    assert crowd.most == 8 and report.session["max_call_tokens"] > longest + mock.seen[0]["max_tokens"]
    # Even a cap with room for few such calls keeps to the bound.
    assert run("p70", 8, max_tokens_total=900, budget=20).session["max_call_tokens"] is not None


@pytest.mark.parametrize(("cancelled_ago", "waits"), [(0, True), (LEAVING_SECONDS, False)])
def test_a_call_that_ignores_its_cancellation_is_waited_for_only_once(monkeypatch, cancelled_ago, waits):
    go, timeouts = threading.Event(), []
    workers = Workers(Scoring([lambda question: go.wait(60)], concurrency=2, interruptible=True))
    workers.perform(Work([batch := Batch([Question("q")], [0], 1)], 0))
    batch.control.cancel()
    batch.control.cancelled_at -= cancelled_ago
    monkeypatch.setattr(threading.Thread, "join", lambda thread, timeout: timeouts.append(timeout))
    workers.close()
    go.set()
    assert [timeout > 0 for timeout in timeouts] == [waits]
