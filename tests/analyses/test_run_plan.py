"""The plan runner, against a real HTTP server on loopback that speaks the chat API."""

import contextlib
import csv
import json
import subprocess
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import faqserve
from faqserve.tables.reading import read_table
from faqserve_client._llm.chat import ChatClient, ChatError, Endpoint
from faqserve_client._scoring.spending import Usage
from faqserve_client.cli.sheets import read_rows
from faqserve_client.errors import InputError, ScoringError
from faqserve_client.plans import grading, prompts
from faqserve_client.plans.runner import RunSettings, run_plan
from tests.analyses.examples import EXAMPLES

COUNTRIES = ("France", "Japan", "Kenya", "Peru", "Canada")


class Handler(BaseHTTPRequestHandler):
    """Its model answers with the prompt's first word, which is right only if retrieval found the fact."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append({**body, "key": self.headers["authorization"], "at": time.monotonic()})
        status, headers, answer = self.server.interfere(body) or (200, {}, self.answer(body))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(json.dumps(answer).encode())

    def answer(self, body):
        if self.path == "/v1/embeddings":
            vectors = [[float(country in text) for country in COUNTRIES] for text in body["input"]]
            return {"data": [{"index": i, "embedding": v} for i, v in reversed(list(enumerate(vectors)))]}
        assert self.path == "/v1/chat/completions"
        prompt = body["messages"][-1]["content"]
        text = prompt.split()[0]
        if body["model"] == "judge":
            material = json.loads(prompt)
            mark = 9 if material["answer"] == material["reference"] else 2
            text = f'Well.\n```json\n{{"Quality": {mark}}}\n```'
        return completion(text)


def completion(text):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr("faqserve_client._llm.chat._FIRST_WAIT_SECONDS", 0.001)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.interfere, server.url = (
        [],
        lambda body: None,
        f"http://127.0.0.1:{server.server_port}/v1",
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def plan(tmp_path):
    factors = {"model": ["a", "b"], "temperature": [0.1, 1.9]}
    faqserve.factorial_plan(factors, EXAMPLES / "prompts.csv").write(tmp_path / "plan.csv")
    return tmp_path / "plan.csv"


@pytest.fixture
def settings(endpoint):
    return RunSettings({"default": Endpoint(endpoint.url)}, concurrency=2)


def test_from_plan_to_analysis_by_command(endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "sesame")
    factors = {"model": ["a", "local:b"], "retrieval": ["none", "bm25", "embedding"], "top_p": [0.5]}
    faqserve.factorial_plan(factors, EXAMPLES / "prompts.csv", replicates=2).write(tmp_path / "plan.xlsx")
    command = [
        sys.executable,
        "-m",
        "faqserve_client.cli",
        "run-plan",
        "plan.xlsx",
        "--out",
        "out.csv",
        "--json",
    ]
    command += [
        "--base-url",
        endpoint.url,
        "--provider",
        f"local={endpoint.url},LOCAL_KEY",
        "--passages",
        "1",
    ]
    command += ["--corpus", EXAMPLES / "corpus.txt", "--embedding-model", "e", "--scorer", "exact"]
    command += ["--judge", "judge", "--metric", "quality=is it right"]
    summary = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)

    assert summary == {
        "runs": 60,
        "failed": 0,
        "usage": {"requests": 122, "input_tokens": 840, "output_tokens": 240},
    }
    sent = {(each["model"], each["key"], each.get("top_p")) for each in endpoint.seen}
    assert sent == {("a", None, 0.5), ("b", "Bearer sesame", 0.5), ("judge", None, None), ("e", None, None)}
    outcomes = {(row["retrieval"], row["score"], row["quality"]) for row in read_rows(tmp_path / "out.csv")}
    assert outcomes == {("none", "0", "2"), ("bm25", "1", "9"), ("embedding", "1", "9")}
    result = faqserve.factorial(
        tmp_path / "out.csv", score="quality", fixed="model,retrieval", random="prompt", resamples=100
    )
    assert result.metrics[0].means["retrieval"]["bm25"].estimate == pytest.approx(9)
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_stopped_run_resumes_without_paying_twice(endpoint, plan, settings):
    out = plan.with_name("out.csv")
    endpoint.interfere = lambda body: (401, {}, {}) if len(endpoint.seen) > 8 else None
    with pytest.raises(ChatError, match="401"):
        run_plan(plan, out, settings)
    answered = sum(bool(row["reply"]) for row in read_rows(out))
    assert 7 <= answered <= 8
    with plan.with_name("out.csv.journal").open("a") as journal:
        journal.write('{"version": 1, "requ')
    endpoint.interfere = lambda body: None
    assert run_plan(plan, out, settings).usage.requests == 20 - answered
    assert run_plan(plan, out, settings).usage.requests == 0
    assert all(row["reply"] == "What" for row in read_rows(out))


def test_marks_typed_in_a_spreadsheet_survive_a_rerun(endpoint, plan, settings):
    out, settings = plan.with_name("out.csv"), replace(settings, metrics={"quality": ""})
    endpoint.interfere = lambda body: (200, {}, completion("=1+1"))
    run_plan(plan, out, settings)
    assert ",'=1+1," in out.read_text()
    rows = list(csv.DictReader(out.open(encoding="utf-8-sig", newline="")))
    with out.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"quality": "7,5"} for row in reversed(rows))
    run_plan(plan, out, settings)
    assert set(read_table(out).numbers("quality")) == {7.5}
    assert set(read_table(out).texts("reply")) == {"=1+1"}

    plan.write_text(plan.read_text().replace("one word", "a word"))
    run_plan(plan, out, settings)
    assert {row["quality"] for row in read_rows(out)} == {""}
    assert {row["quality"] for row in read_rows(plan.with_name("out.before-1.csv"))} == {"7,5"}


def test_failures_never_count_as_wrong_answers(endpoint, plan, settings):
    out = plan.with_name("out.csv")
    endpoint.interfere = lambda body: (400, {}, {"error": "too hot"}) if body["temperature"] > 1 else None
    assert run_plan(plan, out, replace(settings, scorer=grading.BUILT_IN["exact"])).failed == 10
    outcomes = {(row["temperature"], row["score"], "too hot" in row["error"]) for row in read_rows(out)}
    assert outcomes == {("0.1", "0", False), ("1.9", "", True)}
    endpoint.interfere = lambda body: None
    assert run_plan(plan, out, replace(settings, judge="a", metrics={"quality": "good"})).failed == 20
    with pytest.raises(ScoringError, match="ZeroDivisionError"):
        run_plan(plan, out, replace(settings, scorer=lambda row: 1 / 0))


@pytest.mark.parametrize(("text", "reason"), [(None, "stop"), ("Wh", "error")])
def test_a_reply_that_is_not_whole_is_a_failed_run(endpoint, plan, settings, text, reason):
    out, settings, answer = (
        plan.with_name("out.csv"),
        replace(settings, scorer=grading.BUILT_IN["exact"]),
        completion(text),
    )
    answer["choices"][0]["finish_reason"] = reason
    endpoint.interfere = lambda body: (200, {}, answer) if body["temperature"] > 1 else None
    assert run_plan(plan, out, settings).failed == 10
    outcomes = {(row["temperature"], row["score"], reason in row["error"]) for row in read_rows(out)}
    assert outcomes == {("0.1", "0", False), ("1.9", "", True)}
    endpoint.interfere = lambda body: None
    again = run_plan(plan, out, settings)
    assert (again.failed, again.usage.requests) == (0, 10)


def test_a_spent_token_limit_is_scored_and_counted(endpoint, plan, settings):
    out, answer = plan.with_name("out.csv"), completion(None)
    answer["choices"][0]["finish_reason"] = "length"
    endpoint.interfere = lambda body: (200, {}, answer) if body["temperature"] > 1 else None
    for requests in (20, 0):
        summary = run_plan(plan, out, replace(settings, scorer=grading.BUILT_IN["exact"]))
        assert (summary.failed, summary.usage.requests, summary.shortfalls) == (
            0,
            requests,
            {"out_of_tokens": 10},
        )
    assert {row["score"] for row in read_rows(out)} == {"0"}


def test_a_plan_whose_replies_have_no_answer_stops_with_examples(endpoint, plan, settings):
    endpoint.interfere = lambda body: (200, {}, completion("Let me ponder that. " * 5))
    with pytest.raises(ScoringError, match=r"(?s)no answer in any of the first 20.*ponder"):
        run_plan(plan, plan.with_name("out.csv"), replace(settings, scorer=grading.BUILT_IN["exact"]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",1.9,", ",hot,", "temperature must be a number, not 'hot'"),
        ("temperature", "temprature", "change no request"),
        ("temperature", "retrieval", "retrieval must be none, bm25 or embedding"),
        ("run,", "number,", "no column `run`"),
    ],
)
def test_a_bad_plan_costs_nothing(endpoint, plan, settings, old, new, message):
    plan.write_text(plan.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        run_plan(plan, plan.with_name("out.csv"), settings)
    assert not endpoint.seen


def test_templates_leave_other_braces_alone():
    row = {"template": '{a} as {"json": 1} {b}', "a": "{b}", "b": "x", "system": "Be {b}."}
    assert [message["content"] for message in prompts.messages(row, ["fact"])] == [
        "Be x.",
        'fact\n\n{b} as {"json": 1} x',
    ]


def test_the_client_keeps_to_retry_after_and_counts_tokens(endpoint):
    troubles = [(503, {}, {}), (429, {"Retry-After": "0.3"}, {})]
    endpoint.interfere = lambda body: troubles.pop() if troubles else None
    with ChatClient(Endpoint(endpoint.url)) as client:
        assert client.complete("a", [{"role": "user", "content": "Hello you"}]).text == "Hello"
        assert client.usage == Usage(1, 7, 2)
    assert endpoint.seen[1]["at"] - endpoint.seen[0]["at"] >= 0.3


def test_the_client_gives_up_on_silence_and_hides_its_key(endpoint, monkeypatch):
    with pytest.raises(InputError, match="set the environment variable LOCAL_KEY"):
        ChatClient(Endpoint(endpoint.url, "LOCAL_KEY"))
    monkeypatch.setenv("LOCAL_KEY", "sesame")
    messages = [{"role": "user", "content": "Hello"}]
    endpoint.interfere = lambda body: (401, {}, {"error": "sesame is wrong"})
    with (
        ChatClient(Endpoint(endpoint.url, "LOCAL_KEY")) as client,
        pytest.raises(ChatError, match=r"\*\*\* is"),
    ):
        client.complete("a", messages)
    endpoint.interfere = lambda body: time.sleep(0.3)
    with (
        ChatClient(Endpoint(endpoint.url), timeout=0.05, attempts=2) as client,
        pytest.raises(ChatError, match=r"2 times.*Timeout"),
    ):
        client.complete("a", messages)
