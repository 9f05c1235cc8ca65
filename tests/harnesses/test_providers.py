"""The faults of real providers, played by a mock to every runner. Its model `p100` is always right."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from faqserve_client import ClientError
from faqserve_client._llm.chat import ChatClient, ChatError, Endpoint
from faqserve_client.harnesses import endpoint, inspect
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from tests.harnesses.chat_mock import chat_mock, completion, number_in
from tests.harnesses.conftest import json_lines, require, scores_of
from tests.harnesses.lm_eval_tasks import write_tasks

SIZE = 12
HELLO = [{"role": "user", "content": "1 plus one"}]
WRONG_KEY = 400, {}, [{"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}]
NO_CREDIT = 429, {}, {"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}}
MODERATED = (
    403,
    {},
    {"error": {"code": 403, "message": "This model requires moderation. Your input was flagged"}},
)
OLD_VLLM = 200, {}, {"object": "error", "message": "The engine is dead", "code": 500}
FAILED_CHOICE = 200, {}, completion("Let me think")
FAILED_CHOICE[2]["choices"][0]["error"] = {"code": 502, "message": "The provider went away"}
ROUTER_FAULT = 200, {}, {"error": {"code": 502, "message": "Provider returned error"}}


def ended(reason, text="Let me think. First"):
    answer = completion(text)
    answer["choices"][0]["finish_reason"] = reason
    return 200, {}, answer


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr("faqserve_client._llm.chat._FIRST_WAIT_SECONDS", 0.001)
    with chat_mock() as running:
        yield running


@pytest.fixture(params=["endpoint", "lm-eval", "inspect"])
def run(request, server, client, bank, mock, tmp_path, monkeypatch):
    where = {"url": server.url, "bank": bank, "progress": False, "sampled": False}
    if request.param == "endpoint":
        questions = [{"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in range(SIZE)]
        client.add_bank(bank, questions=("q.jsonl", json_lines(questions)))
        model = endpoint.EndpointModel("p100", mock.url)
        return lambda **options: endpoint.evaluate(model, concurrency=2, **where | options)
    if request.param == "lm-eval":
        require("lm_eval")
        write_tasks(tmp_path)
        arguments = {"model": "p100", "base_url": f"{mock.url}/chat/completions", "max_retries": 1}
        task = LmEvalTask("write", include_path=tmp_path, filter="last", apply_chat_template=True, limit=SIZE)
        model = LmEvalModel("local-chat-completions", arguments)
        return lambda **options: task.evaluate(model, questions_per_batch=2, **where | options)
    require("openai")
    shutil.copy(Path(__file__).with_name("inspect_served_task.py"), tmp_path / "served.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOCK_API_KEY", "none")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def run(eval_args=None, **options):
        given = {
            "eval_args": {"max_retries": 0, "model_base_url": mock.url, **(eval_args or {})},
            "concurrency": 2,
        }
        return inspect.evaluate("served.py", "openai-api/mock/p100", **given | where | options)

    return run


@pytest.mark.parametrize(("fault", "after"), [(WRONG_KEY, 0), (NO_CREDIT, 8), (ended("error"), 8)])
def test_a_lasting_fault_stores_nothing_and_the_resumed_run_is_right(client, run, mock, fault, after):
    mock.interfere = lambda body: fault if len(mock.seen) > after else None
    with pytest.raises(ClientError) as stopped:
        run(failure_score=0, threshold=0.99, attempts=1)
    session = client.session(stopped.value.session_id)
    assert not session.finished and set(scores_of(client, session.id).values()) <= {1}
    mock.interfere = lambda body: None
    resumed = run(session=session.id)
    assert (resumed.result.estimate, resumed.gate) == (pytest.approx(1), "pass")


@pytest.mark.parametrize("run", ["lm-eval", "inspect"], indirect=True)
def test_a_reply_that_is_missing_is_asked_again(run, mock):
    faults = [(200, {}, {}), ended(None, ""), ended("stop", None)]
    mock.interfere = lambda body: faults.pop() if faults and number_in(body) == 3 else None
    assert run(attempts=4).result.estimate == pytest.approx(1) and not faults


def test_replies_that_the_provider_cut_off_are_asked_again(run, mock):
    faults = [ended("error"), ended("insufficient_system_resource"), ended("abort"), FAILED_CHOICE, OLD_VLLM]
    calls = Counter()

    def interfere(body):
        calls[number := number_in(body)] += 1
        return faults[number] if number < len(faults) and calls[number] == 1 else None

    mock.interfere = interfere
    report = run()
    assert report.result.estimate == pytest.approx(1) and "failed" not in report.details


def test_one_moderated_prompt_stops_the_run_until_there_is_a_rule(run, mock):
    mock.interfere = lambda body: MODERATED if number_in(body) == 3 else None
    with pytest.raises(ClientError, match="resume with --failure-score 0") as stopped:
        run(attempts=1)
    report = run(session=stopped.value.session_id, failure_score=0, attempts=1)
    assert report.result.estimate == pytest.approx(1 - 1 / SIZE) and report.details["failed"] == 1
    assert "1, scored 0" in report.to_markdown()


@pytest.mark.parametrize("run", ["inspect"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ((400, {}, {"error": "no"}), {"score_on_error": True}),
        ((503, {}, {}), {"time_limit": 1, "max_retries": 99}),
    ],
)
def test_a_tasks_own_rule_for_errors_does_not_score_an_outage(client, run, mock, fault, rule):
    mock.interfere = lambda body: fault if len(mock.seen) > 9 else None
    with pytest.raises(ClientError, match="seems to be down") as stopped:
        run(eval_args=rule, attempts=1)
    assert set(scores_of(client, stopped.value.session_id).values()) == {1}


@pytest.mark.parametrize("run", ["inspect"], indirect=True)
def test_a_tasks_own_rule_for_errors_scores_a_stray_question(run, mock):
    mock.interfere = lambda body: (400, {}, {"error": "no"}) if number_in(body) == 3 else None
    report = run(eval_args={"score_on_error": True}, attempts=1)
    assert report.result.estimate == pytest.approx(1 - 1 / SIZE) and report.details["failed"] == 1


@pytest.mark.parametrize("run", ["inspect"], indirect=True)
def test_a_later_turn_does_not_hide_a_reply_that_was_cut_off(run, mock):
    mock.interfere = lambda body: (
        ended("error") if (number_in(body), len(body["messages"])) == (3, 1) else None
    )
    with pytest.raises(ClientError, match="cut off"):
        run(task_args={"turns": 2}, attempts=1)


@pytest.mark.parametrize("run", ["lm-eval"], indirect=True)
def test_no_progress_draws_no_bar(run, capfd):
    run()
    assert "it/s" not in (shown := capfd.readouterr().err) and "Requesting API" not in shown


def test_an_error_in_the_body_of_a_200_is_retried(mock):
    mock.interfere = lambda body: ROUTER_FAULT if len(mock.seen) < 3 else None
    with ChatClient(Endpoint(mock.url)) as client:
        assert client.complete("p100", HELLO).text.endswith("Answer: 2")


def test_a_rate_limit_is_waited_out_for_over_a_minute_and_no_credit_is_not(mock, monkeypatch):
    monkeypatch.undo()
    waits = []
    monkeypatch.setattr(ChatClient, "_wait", lambda self, pause: waits.append(pause))
    mock.interfere = lambda body: (429, {}, {"error": "Resource exhausted"}) if sum(waits) < 61 else None
    with ChatClient(Endpoint(mock.url)) as client:
        assert client.complete("p100", HELLO).text
        mock.interfere, before = lambda body: NO_CREDIT, len(mock.seen)
        with pytest.raises(ChatError, match="insufficient_quota"):
            client.complete("p100", HELLO)
    assert len(mock.seen) == before + 1


def test_thinking_that_only_the_total_shows_is_counted(mock):
    usage = {"prompt_tokens": 100, "completion_tokens": 6, "total_tokens": 249}
    mock.interfere = lambda body: (200, {}, completion("2") | {"usage": usage})
    with ChatClient(Endpoint(mock.url)) as client:
        assert client.complete("p100", HELLO).usage.output_tokens == 149


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_azures_query_stays_at_the_end_of_the_address(mock, monkeypatch, ending):
    monkeypatch.setenv("AZURE_KEY", "sesame")
    model = endpoint.EndpointModel("p100", f"{mock.url}{ending}?api-version=2024-10-21", "AZURE_KEY")
    with ChatClient(model.endpoint) as client:
        client.complete("p100", HELLO)
    assert (mock.seen[0]["path"], mock.seen[0]["api-key"]) == (
        "/v1/chat/completions?api-version=2024-10-21",
        "sesame",
    )


def test_a_reasoning_model_gets_its_limit_under_the_newer_name(mock):
    message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    mock.interfere = lambda body: (400, {}, {"error": {"message": message}}) if "max_tokens" in body else None
    with ChatClient(Endpoint(mock.url)) as client:
        for _ in range(2):
            client.complete("p100", HELLO, max_tokens=9)
    assert [body.get("max_completion_tokens") for body in mock.seen] == [None, 9, 9]
