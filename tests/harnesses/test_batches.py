"""An endpoint's waves through the Batch API, and its scores from several samples."""

import itertools
import json
import re
import subprocess
import sys
import threading
from collections import Counter, defaultdict

import pytest

from faqserve_client import ClientError, InputError
from faqserve_client.harnesses.endpoint import EndpointModel, evaluate
from tests.harnesses.chat_mock import chat_mock, completion, number_in
from tests.harnesses.conftest import json_lines, require, scores_of

SIZE = 200
COST = (7 * 1000 + 2 * 4000) / 1e6


@pytest.fixture(scope="module")
def sums(client):
    questions = ({"id": f"s{n}", "text": f"What is {n} plus one?", "answer": n + 1} for n in range(SIZE))
    return client.add_bank("batched-sums", questions=("q.jsonl", json_lines(questions)))["name"]


@pytest.fixture
def mock(monkeypatch, tmp_path):
    require("openai")
    from tests.harnesses.batch_mock import batch_mock

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("faqserve_client._llm.batch_api.FIRST_POLL_SECONDS", 0.001)
    monkeypatch.setattr("faqserve_client._llm.chat._FIRST_WAIT_SECONDS", 0.001)
    with batch_mock() as running:
        yield running


@pytest.fixture
def run(server, sums):
    def run(url, parameters=None, **options):
        model = EndpointModel("p70", url, parameters=parameters or {"temperature": 0}, price=(1000, 4000))
        usual = {} if options.get("session") else {"bank": sums, "width": 0.16, "draw_seed": 0}
        return evaluate(model, url=server.url, progress=False, **{"batch": True} | usual | options)

    return run


def assert_paid_once_and_scored_right(client, mock, session_id):
    scores = scores_of(client, session_id)
    assert scores == {id: int(id[1:]) % 100 < 70 for id in scores}
    assert Counter(f"s{number_in(body)}" for body in mock.billed) == Counter(scores.keys())
    assert client.session(session_id).result.cost == pytest.approx(COST / 2 * len(scores))


def test_the_official_client_takes_the_mock_for_the_api(mock):
    import openai

    with openai.OpenAI(base_url=mock.url, api_key="none") as api:
        body = {"model": "p70", "messages": [{"role": "user", "content": "4 plus one"}]}
        line = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body}
        file = api.files.create(file=("in.jsonl", json_lines([line])), purpose="batch")
        for _ in range(2):
            made = api.batches.create(input_file_id=file.id, endpoint=line["url"], completion_window="24h")
        ended = [api.batches.retrieve(made.id) for _ in range(2)][-1]
        assert ended.status == "completed" and len(list(api.batches.list())) == 2
        assert "Answer: 5" in api.files.content(ended.output_file_id).text


def test_batches_give_what_single_requests_do_at_half_the_price(run, client, mock):
    # To a budget, since single requests can reach a width in the middle of a wave.
    report = run(mock.url, width=None, budget=90)
    with chat_mock() as chat:
        single = run(chat.url, width=None, budget=90, batch=False, waves=3, concurrency=1).result
    assert len(mock.batches) == report.result.waves <= 3
    assert (report.result.estimate, report.result.low) == pytest.approx((single.estimate, single.low))
    assert report.result.cost == pytest.approx(single.cost / 2) == report.details["usage"]["cost"]
    assert_paid_once_and_scored_right(client, mock, report.session_id)


def test_expired_and_partly_failed_batches_keep_what_came_back(run, client, mock):
    calls, usual = itertools.count(), mock.answer
    mock.ending = lambda id: ("expired", 0.5) if id == "batch_0" else ("completed", 1)
    mock.answer = lambda body: (500, {"error": {"message": "oops"}}) if next(calls) == 3 else usual(body)
    report = run(mock.url)
    first, second = (len(mock.requests_of(f"batch_{n}")) for n in range(2))
    assert second == first // 2 + 1 and report.result.waves == len(mock.batches) - 1
    assert_paid_once_and_scored_right(client, mock, report.session_id)


@pytest.mark.parametrize(("status", "words"), [("cancelled", "was cancelled"), ("failed", "Enqueued token")])
def test_a_cancelled_or_refused_batch_is_not_sent_again_unasked(run, client, mock, status, words):
    mock.ending = lambda id: (status, 0.5) if id == "batch_1" else ("completed", 1)
    with pytest.raises(ClientError, match=words) as stopped:
        run(mock.url, failure_score=0)
    assert len(mock.batches) == 2
    assert_paid_once_and_scored_right(client, mock, session := stopped.value.session_id)
    assert run(mock.url, session=session).session["status"] == "finished"
    assert_paid_once_and_scored_right(client, mock, session)


def test_a_lost_answer_starts_no_second_batch(run, client, mock):
    mock.on_create = lambda id: ({"error": {"message": "bad gateway"}}, 502)
    report = run(mock.url)
    assert len(mock.batches) == report.result.waves
    assert_paid_once_and_scored_right(client, mock, report.session_id)


def test_a_killed_run_picks_its_batch_up(server, client, sums, mock):
    flags = ["endpoint", "--url", server.url, "--bank", sums, "--base-url", mock.url, "--model", "p70"]
    flags += ["--temperature", "0", "--price", "1000", "4000", "--budget", "40", "--waves", "2", "--json"]
    running, victims = [], {"batch_0", "batch_1"}

    def command(*more):
        words = [sys.executable, "-m", "faqserve_client.cli", *flags, *more]
        running[:] = [subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)]
        out, err = running[0].communicate(timeout=120)
        return running[0].returncode, out, err

    def kill_once(id, wanted):
        if id == wanted and id in victims:
            victims.remove(id)
            running[0].kill()
            running[0].wait()

    # Once before it has heard the batch's id, and once while it waits.
    mock.on_create = lambda id: kill_once(id, "batch_0")
    mock.ending = lambda id: kill_once(id, "batch_1") or ("completed", 1)
    code, _, err = command("--batch")
    [session] = re.findall(r"^session (\w+)", err, re.MULTILINE)
    assert code == -9
    code, _, err = command("--batch")
    assert code == 2 and f"add --session {session}" in err
    code, _, err = command("--session", session)
    assert code == 2 and "add --batch" in err
    assert command("--batch", "--session", session)[0] == -9
    code, out, err = command("--batch", "--session", session)
    assert (code, len(mock.batches), json.loads(out)["result"]["scored"]) == (0, 2, 40), err
    assert_paid_once_and_scored_right(client, mock, session)


def test_a_cap_holds_and_a_reasoning_model_gets_its_name_for_the_limit(run, mock):
    usual, words = mock.answer, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    mock.answer = lambda body: (400, {"error": {"message": words}}) if "max_tokens" in body else usual(body)
    result = run(mock.url, {"temperature": 0, "max_tokens": 5}, width=None, max_cost=3).result
    assert 0 < result.cost == pytest.approx(len(mock.billed) * COST / 2) and result.cost <= 3


def test_an_endpoint_with_no_batch_api_says_so(run, mock):
    with pytest.raises(ClientError, match="leave out --batch"):
        run(f"{mock.url}/other")


def in_turn():
    """A model whose samples of question n follow the pattern n % 4. R is right, and a and b are wrong."""
    seen, lock = defaultdict(itertools.count), threading.Lock()

    def reply(body):
        with lock:
            number = number_in(body)
            letter = ("RRRR", "RRab", "RRaa", "Raab")[number % 4][next(seen[number]) % 4]
        # The same wrong answer in two spellings is one vote.
        wrong = {"a": ("-1/2", "-0.5")[body["seed"] % 2], "b": "-7"}
        return completion(f"Answer: {wrong.get(letter, number + 1)}")

    return reply


@pytest.mark.parametrize(
    ("reduce", "name", "scores"),
    [
        ("mean", "avg@4", [1, 0.5, 0.5, 0.25]),
        ("any", "pass@4", [1, 1, 1, 1]),
        ("all", "pass^4", [1, 0, 0, 0]),
        ("vote", "maj@4", [1, 1, 0.5, 0]),
    ],
)
def test_a_score_from_several_samples(run, client, mock, reduce, name, scores):
    options = {"repeats": 4, "reduce": reduce, "width": None, "budget": 24, "sampled": False}
    with chat_mock() as chat:
        reply = in_turn()
        chat.interfere, mock.answer = lambda body: (200, {}, reply(body)), lambda body: (200, reply(body))
        for url, share, requests in ((chat.url, 1, chat.seen), (mock.url, 0.5, mock.billed)):
            report = run(url, {"seed": 1}, batch=share < 1, **options)
            found = scores_of(client, report.session_id)
            assert found == {id: scores[int(id[1:]) % 4] for id in found}
            assert len({body["seed"] for body in requests}) == 4 * 24
            assert report.result.cost == pytest.approx(share * COST * 4 * 24)
            assert report.details["metric"] == f"numeric {name}"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reduce": "any"}, "goes with --repeats"),
        ({"repeats": 0}, "from 1 to"),
        ({"repeats": 2, "reduce": "vote", "grader": "contains"}, "must read each reply's answer"),
    ],
)
def test_repeats_that_make_no_sense_are_refused(run, mock, options, words):
    with pytest.raises(InputError, match=words):
        run(mock.url, **options)
    assert not mock.batches


@pytest.fixture
def run_inspect(server, bank, mock):
    require("inspect_ai")
    from inspect_ai.model import BatchConfig, GenerateConfig, get_model

    from faqserve_client.harnesses.inspect import evaluate as with_inspect
    from tests.harnesses.inspect_served_task import served

    def run(batch, **options):
        config = GenerateConfig(temperature=0, batch=BatchConfig(tick=0.05, **batch))
        model = get_model("openai/p70", config=config, base_url=mock.url, api_key="none", responses_api=False)
        return with_inspect(served(size=SIZE), model, bank=bank, url=server.url, progress=False, **options)

    return run


def test_inspects_batch_mode_gets_whole_waves(run_inspect, mock):
    # Inspect sends a batch once a whole wave has gathered. The delay is over only if a wave comes in parts.
    result = run_inspect({"size": 30, "send_delay": 60}, budget=60).result
    assert [len(mock.requests_of(id)) for id in mock.batches] == [30, 30]
    assert result.waves == 2 and len(mock.billed) == result.scored == 60


def test_inspects_batch_mode_stops_at_a_width(run_inspect, mock):
    # Waves to spare, so that only the width can end the run.
    result = run_inspect({"size": 1000, "send_delay": 1}, width=0.2, waves=8, draw_seed=0).result
    assert result.stop_reason == "width" and result.high - result.low <= 0.2
    assert result.low < 0.7 < result.high
    # The width can be reached in the middle of a wave, whose other calls are then paid for and not scored.
    paid = [number_in(body) for body in mock.billed]
    assert result.scored <= len(paid) == len(set(paid)) < SIZE * 0.6
