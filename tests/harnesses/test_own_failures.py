"""Under every runner: the model's failures are scored, the provider's are not, and every call is paid for."""

import json
from collections import Counter

import pytest

from faqserve_client import ClientError, InputError, Observation
from faqserve_client.harnesses import endpoint, inspect
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from faqserve_client.harnesses.lm_eval.sampling import _sampling
from tests.harnesses.chat_mock import NEVER, chat_mock, completion, number_in
from tests.harnesses.conftest import json_lines, require, scores_of
from tests.harnesses.lm_eval_tasks import write_tasks

SIZE = 12
RUNNERS = ["endpoint", "lm-eval", "lm-eval in parallel", "inspect"]
GEMINIS_LIMIT = {
    "code": 429,
    "message": "You exceeded your current quota, please check your plan and billing details.",
    "status": "RESOURCE_EXHAUSTED",
    "details": [
        {"violations": [{"quotaId": "GenerateRequestsPerMinutePerProjectPerModel-FreeTier"}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.01s"},
    ],
}


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr("faqserve_client._llm.chat._FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr("faqserve_client.harnesses.lm_eval.apis._FIRST_WAIT_SECONDS", 0.001, raising=False)
    with chat_mock() as running:
        yield running


@pytest.fixture
def sums(client, bank):
    questions = [{"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in range(SIZE)]
    client.add_bank(bank, questions=("q.jsonl", json_lines(questions)))
    return bank


@pytest.fixture(params=RUNNERS)
def run(request, server, bank, mock, tmp_path, monkeypatch):
    """The model `p100`, which is always right, with a limit of 2,000 tokens."""
    where = {"url": server.url, "bank": bank, "progress": False, "sampled": False}
    if request.param == "endpoint":
        request.getfixturevalue("sums")
        model = endpoint.EndpointModel("p100", mock.url, parameters={"temperature": 0, "max_tokens": 2000})
        return lambda timeout=60, **more: endpoint.evaluate(
            model, concurrency=2, timeout=timeout, **where | more
        )
    if request.param == "inspect":
        require("openai")
        monkeypatch.setenv("MOCK_API_KEY", "none")
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
        given = {"max_retries": 0, "model_base_url": mock.url, "max_tokens": 2000, "temperature": 0}
        given["log_dir"] = str(tmp_path / "logs")
        return lambda timeout=60, **more: inspect.evaluate(
            "tests/harnesses/inspect_served_task.py",
            "openai-api/mock/p100",
            eval_args=given | {"model_args": {"client_timeout": timeout}},
            concurrency=2,
            **where | more,
        )
    require("lm_eval")
    write_tasks(tmp_path)
    limits = {"limit": SIZE, "gen_kwargs": {"max_gen_toks": 2000}}
    task = LmEvalTask("write", include_path=tmp_path, filter="last", apply_chat_template=True, **limits)
    arguments = {"model": "p100", "base_url": f"{mock.url}/chat/completions", "max_retries": 1}
    arguments["num_concurrent"] = 1 if request.param == "lm-eval" else 2
    return lambda timeout=60, **more: task.evaluate(
        LmEvalModel("local-chat-completions", arguments | {"timeout": timeout}), **where | more
    )


def ending(reason, **message):
    choice = {
        "index": 0,
        "finish_reason": reason,
        "message": {"role": "assistant", "content": None, **message},
    }
    return 200, {}, completion("") | {"choices": [choice]}


def test_the_models_own_failures_are_scored_once_and_counted(run, mock):
    own = {
        0: ending("length", reasoning_content="Let me see"),
        2: ending("repetition", content="and so and so and so"),
        3: ending("stop", refusal="I cannot help with that."),
        4: ending("content_filter", content="Well"),
        5: ending("stop", reasoning_content="Let me see"),
        6: ending("stop", content=""),
    }
    mock.interfere = lambda body: own.get(number_in(body))
    report = run()
    assert report.result.estimate == pytest.approx(0.5) and len(mock.seen) == SIZE
    assert [report.details["usage"][kind] for kind in ("out_of_tokens", "refused", "empty")] == [2, 2, 2]
    assert (
        "2 ran out of tokens" in report.to_markdown()
        and "To allow more tokens, raise --" in report.to_markdown()
    )


@pytest.mark.parametrize(
    ("error", "flag"),
    [
        (
            {"message": "Unsupported value: 'temperature' does not support 0.", "param": "temperature"},
            "--.*temperature",
        ),
        ({"message": "max_tokens: 2000 > 1024, which is the maximum allowed"}, "--.*max.(tokens|gen_toks)"),
    ],
)
def test_a_refused_setting_names_its_flag_and_is_never_scored(client, run, mock, error, flag):
    mock.interfere = lambda body: (400, {}, {"error": error})
    with pytest.raises(ClientError, match=f"setting of the whole run: change {flag}") as stopped:
        run(failure_score=0, attempts=1)
    assert "failure" not in str(stopped.value) and not scores_of(client, stopped.value.session_id)


def test_a_failure_score_is_advised_only_once_another_question_has_an_answer(run, mock):
    mock.interfere = lambda body: (400, {}, {"error": "no"})
    with pytest.raises(ClientError, match="answered no question yet") as stopped:
        run(attempts=1)
    assert "failure" not in str(stopped.value)
    mock.seen.clear()
    mock.interfere = lambda body: (400, {}, {"error": "no"}) if len(mock.seen) > 6 else None
    with pytest.raises(ClientError, match="resume with --failure-score 0"):
        run(attempts=1)


@pytest.mark.parametrize("run", RUNNERS[:3], indirect=True)
def test_geminis_ordinary_rate_limit_is_waited_out(run, mock):
    """Inspect does that itself."""
    faults = [(429, {}, [{"error": GEMINIS_LIMIT}])] * 4
    mock.interfere = lambda body: faults.pop() if faults and number_in(body) == 3 else None
    assert run(attempts=1).result.estimate == pytest.approx(1) and not faults


def test_a_time_out_is_never_scored_and_names_its_flag(request, client, run, mock):
    """lm-eval has been told not to retry."""

    def is_stuck(body):
        # The first to be asked, since a slow answer to an earlier one would end the run without it.
        return number_in(body) == number_in(mock.seen[0])

    mock.interfere = lambda body: NEVER if is_stuck(body) else None
    with pytest.raises(ClientError, match=r"time-out is never scored: raise -.*timeout") as stopped:
        run(timeout=1, failure_score=0)
    assert sum(map(is_stuck, mock.seen)) == (1 if "lm-eval" in request.node.name else 3)
    assert set(scores_of(client, stopped.value.session_id).values()) <= {1}


def test_a_call_whose_answer_was_lost_is_paid_for(run, mock):
    faults = [(504, {}, {})]
    mock.interfere = lambda body: faults.pop() if faults and number_in(body) == 3 else None
    report = run(price=(1e6, 1e6), attempts=2)
    usage = report.details["usage"]
    assert (len(mock.seen), usage["requests"], usage["unanswered"]) == (SIZE + 1, SIZE + 1, 1)
    assert usage["cost"] == report.result.cost == pytest.approx(9 * (SIZE + 1))


@pytest.mark.parametrize("run", ["endpoint"], indirect=True)
def test_a_call_that_timed_out_is_paid_for(run, mock):
    faults = [NEVER]
    mock.interfere = lambda body: faults.pop() if faults and number_in(body) == 3 else None
    report = run(price=(1e6, 1e6), timeout=1)
    assert len(mock.seen) > SIZE and report.result.cost == pytest.approx(9 * len(mock.seen))


def dear(body, finish_reason="stop"):
    answer = completion(f"Answer: {number_in(body) + 1}")
    answer["choices"][0]["finish_reason"] = finish_reason
    return 200, {}, answer | {"usage": {"prompt_tokens": 7, "completion_tokens": 2000, "total_tokens": 2007}}


def test_a_small_cap_is_not_passed_by_dear_calls_after_a_cheap_one(run, mock):
    mock.interfere = lambda body: dear(body) if len(mock.seen) > 3 else None
    report = run(price=(0, 1000), max_cost=3)
    assert len(mock.seen) == 4 and (report.result.cost, report.result.stop_reason) == (
        pytest.approx(2.006),
        "cost",
    )


def test_retries_do_not_pass_a_cap(run, mock):
    calls = Counter()

    def cut_off_at_first(body):
        calls[number_in(body)] += 1
        return dear(body, "error" if calls[number_in(body)] == 1 and len(mock.seen) > 2 else "stop")

    mock.interfere = cut_off_at_first
    report = run(price=(0, 1000), max_cost=11)
    assert report.details["usage"]["cost"] == pytest.approx(2 * len(mock.seen)) and len(mock.seen) in (4, 5)
    assert report.result.scored >= 2 and report.result.stop_reason in ("cost", "stopped")


def test_a_cap_without_room_for_one_call_is_refused(run, mock):
    with pytest.raises(ClientError, match="--max-cost 1 "):
        run(price=(0, 1000), max_cost=1)
    assert not mock.seen


def test_retries_do_not_pass_a_races_cap(server, sums, mock):
    mock.interfere = lambda body: dear(body, "error" if len(mock.seen) > 6 else "stop")
    entrants = {
        name: endpoint.EndpointModel(name, mock.url, parameters={"max_tokens": 2000}) for name in ("p1", "p2")
    }
    where = {"url": server.url, "bank": sums, "progress": False, "sampled": False, "concurrency": 1}
    report = endpoint.select_best(entrants, price=(0, 1000), max_cost=17, **where)
    assert len(mock.seen) == 8 and report.details["usage"]["held_back"] and not report.result.decided


def test_a_cap_that_was_passed_is_reported(server, sums, mock):
    mock.interfere = lambda body: dear(body) if len(mock.seen) > 1 else None
    model = endpoint.EndpointModel("p100", mock.url, price=(0, 1000))
    report = endpoint.evaluate(model, url=server.url, bank=sums, progress=False, sampled=False, max_cost=1)
    assert report.details["usage"]["caps_passed"] == {"max_cost": 1}
    assert "passed its --max-cost of 1" in report.to_markdown()


def test_a_graders_own_calls_are_counted(server, sums, mock):
    model = endpoint.EndpointModel("p100", mock.url, price=(1e6, 1e6))
    where = {"url": server.url, "bank": sums, "progress": False, "sampled": False}
    report = endpoint.evaluate(model, grader=lambda *_: Observation(0.5, cost=2, tokens=30), **where)
    assert (report.result.estimate, report.result.cost, report.result.tokens) == (0.5, 11 * SIZE, 39 * SIZE)
    assert (report.details["usage"]["cost"], report.details["usage"]["grader_tokens"]) == (
        11 * SIZE,
        30 * SIZE,
    )


def test_a_graders_cost_alone_is_not_called_the_runs(server, sums, mock):
    where = {"url": server.url, "bank": sums, "progress": False, "sampled": False}
    model = endpoint.EndpointModel("p100", mock.url)
    report = endpoint.evaluate(model, grader=lambda *_: Observation(1, cost=2), **where)
    assert report.result.cost is None and report.details["usage"]["cost"] is None


@pytest.mark.parametrize(("given", "lacking"), [("price", "--baseline-price"), ("baseline_price", "--price")])
def test_a_price_for_one_of_two_models_is_refused(server, sums, mock, given, lacking):
    model, baseline = (endpoint.EndpointModel(name, mock.url) for name in ("p100", "p5"))
    where = {"url": server.url, "bank": sums, "progress": False, "sampled": False, "baseline": baseline}
    with pytest.raises(InputError, match=f"give {lacking} IN OUT"):
        endpoint.evaluate(model, **where, **{given: (1e6, 1e6)})
    assert not mock.seen
    report = endpoint.evaluate(model, **where, price=(1e6, 1e6), baseline_price=(0, 0))
    assert report.result.cost == report.details["usage"]["cost"] == 9 * SIZE


def test_a_price_for_only_some_entrants_is_refused(server, sums, mock):
    entrants = {
        "a": endpoint.EndpointModel("p1", mock.url, price=(1, 1)),
        "b": endpoint.EndpointModel("p9", mock.url),
    }
    with pytest.raises(InputError, match="--price IN OUT for 'b'"):
        endpoint.select_best(entrants, url=server.url, bank=sums, progress=False, sampled=False)
    assert not mock.seen


@pytest.mark.parametrize("run", ["endpoint"], indirect=True)
@pytest.mark.parametrize(
    ("first", "then", "words"), [((1e6, 1e6), None, "give --price"), (None, (1, 1), "began without a price")]
)
def test_a_run_that_goes_on_prices_all_of_its_calls_or_none(run, mock, first, then, words):
    more = {"extend": run(budget=4, price=first).session_id, "budget": 8}
    with pytest.raises(InputError, match=words):
        run(price=then, **more)
    assert len(mock.seen) == 4
    assert run(price=first, **more).result.cost == (first and 9 * 8)


def test_inspect_does_not_pay_for_lost_answers_without_end(server, bank, mock, monkeypatch, tmp_path):
    require("openai")
    monkeypatch.setenv("MOCK_API_KEY", "none")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr("tenacity.wait_exponential_jitter.__call__", lambda *_: 0)
    mock.interfere = lambda body: (504, {}, {}) if len(mock.seen) < 10 else None
    given = {"model_base_url": mock.url, "temperature": 0, "log_dir": str(tmp_path / "logs")}
    where = {"url": server.url, "bank": bank, "progress": False, "concurrency": 1}
    with pytest.raises(ClientError, match="504"):
        inspect.evaluate(
            "tests/harnesses/inspect_served_task.py", "openai-api/mock/p100", eval_args=given, **where
        )
    assert len(mock.seen) == 3


def test_sglang_samples_whatever_do_sample_says():
    require("lm_eval")
    given = {"do_sample": False, "temperature": 0.6}
    assert [_sampling(given, LmEvalModel(kind)).sampled for kind in ("sglang", "vllm")] == [True, False]


KEY = "planted0Key9"


@pytest.mark.parametrize(
    "flags",
    [
        lambda url: ["--base-url", f"{url}?key={KEY}"],
        lambda url: ["--base-url", url.replace("//", f"//me:{KEY}@")],
        lambda url: ["--base-url", url.replace("/v1", f"/{KEY}/v1")],
        lambda url: ["--base-url", url.replace("http://", f"me:{KEY}@")],
        lambda url: ["--base-url", url, "--parameter", f"api_key={KEY}"],
        lambda url: ["--base-url", url, "--parameter", f"extra_headers={json.dumps({'x-unheard-of': KEY})}"],
        lambda url: ["--base-url", url, "--key-env", "PLANTED"],
        lambda url: ["--base-url", url, "--key-env", KEY],
    ],
)
def test_a_key_reaches_no_message_file_or_store(server, command, sums, mock, monkeypatch, tmp_path, flags):
    monkeypatch.setattr("faqserve_client.formats.redaction._registered", frozenset(), raising=False)
    monkeypatch.setenv("PLANTED", KEY)
    monkeypatch.setenv("FAQSERVE_CACHE", str(tmp_path / "cache"))
    files = [
        "--replies",
        tmp_path / "r.jsonl",
        "--summary",
        tmp_path / "s.md",
        "--send-outputs",
        "--add-to-history",
    ]
    said = ""
    for echo in (200, {}, completion(f"You sent {KEY}. Answer: 1")), (401, {}, {"error": f"{KEY} is wrong"}):
        mock.interfere = lambda body, echo=echo: echo
        try:
            done = command(
                "endpoint", "--bank", sums, "--model", "p100", "--no-sampled", *files, *flags(mock.url)
            )
            said += done.output
        except ClientError as error:
            said += repr(error)
    stored = [
        file for folder in (tmp_path, server.log.parent) for file in folder.rglob("*") if file.is_file()
    ]
    assert (
        "Error(" in said
        and KEY not in said
        and not [file for file in stored if KEY.encode() in file.read_bytes()]
    )
