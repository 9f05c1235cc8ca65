"""Asking a chat endpoint a bank's questions, and grading its replies."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve_client import chat
from faqserve_client.chat import (
    PROVIDERS,
    ChatCancelledError,
    ChatClient,
    ChatError,
    ChatFailedError,
    Endpoint,
)
from faqserve_client.client import Session
from faqserve_client.commands import check_writable, note, warn
from faqserve_client.errors import ScoringError
from faqserve_client.failures import Halt
from faqserve_client.formats.identity import digest, endpoint_settings
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.endpoint.graders import Grader, odd_answers, pick_grader
from faqserve_client.harnesses.endpoint.prompts import messages_of
from faqserve_client.harnesses.options import RunOptions, check_prices, run_options
from faqserve_client.harnesses.run import Harness, Report, run_harness
from faqserve_client.harnesses.same_model import Fingerprint
from faqserve_client.harnesses.sampling import by_temperature, reseeded
from faqserve_client.models import Json, Observation, Question, without_none
from faqserve_client.pacing import FIRST_LIMIT, Throttle
from faqserve_client.scoring import Scoring
from faqserve_client.spending import Meter, Usage, most_prompt_tokens

_MOST_IN_FLIGHT = 256


@dataclass(frozen=True)
class EndpointModel:
    model: str
    base_url: str
    """An address that ends before /chat/completions, or openai, deepseek, gemini or huggingface."""
    key_env: str | None = None
    """The environment variable with the key. Left out, a provider's key goes to its own address alone, and
    OPENAI_API_KEY also to OPENAI_BASE_URL and to this machine."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of each request, such as `temperature`."""
    price: tuple[float, float] | None = None
    """For a million tokens in, and a million out."""

    @property
    def endpoint(self) -> Endpoint:
        url = self.base_url.rstrip("/").removesuffix("/chat/completions")
        known = PROVIDERS.get(url) or next(
            (p for p in PROVIDERS.values() if p.base_url == url), Endpoint(url)
        )
        local = re.match(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url)
        trusted = local or url == os.environ.get("OPENAI_BASE_URL", "").rstrip("/")
        usual = "OPENAI_API_KEY" if trusted and os.environ.get("OPENAI_API_KEY") else None
        return Endpoint(known.base_url, self.key_env or known.key_variable or usual)


class Replies:
    """Keeps the replies if the user wants them, and counts those that ran out of tokens."""

    def __init__(self, path: Path | None) -> None:
        if path is not None:
            check_writable(path)
        self._path, self._lock, self._cut_short = path, threading.Lock(), 0

    @contextmanager
    def open(self) -> Iterator[None]:
        with Path(self._path).open("a", encoding="utf-8") if self._path else nullcontext() as self._kept:
            yield
        if self._cut_short:
            warn(f"{self._cut_short:,} replies ran out of tokens, and were graded as they stood")

    def add(self, record: Json, finish_reason: str | None) -> None:
        with self._lock:
            self._cut_short += finish_reason == "length"
            if self._kept is not None and not self._kept.closed:
                print(json.dumps(record, default=str), file=self._kept, flush=True)


def grading(given: str | Grader | None, questions: Sequence[Question]) -> tuple[str, Grader]:
    name, grade = pick_grader(given, questions)
    if given is None and questions:
        note(f"grading by {name}; --grader chooses another way")
        if name == "exact" and (words := odd_answers(questions)):
            warn(words)
    return name, grade


@dataclass
class EndpointHarness(Harness):
    served: list[tuple[EndpointModel, ChatClient]]
    grader_for: Callable[[Sequence[Question]], tuple[str, Grader]]
    system: str | None
    instruction: str | None
    concurrency: int | None
    replies: Replies
    entrant: str | None = None
    """Its name in a race."""
    repeats: bool = False

    def __post_init__(self) -> None:
        self.name, self.task = "endpoint", None
        self.models = [model.model for model, _ in self.served]

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        questions, wording = stored(), [self.system, self.instruction]
        name, self._grade = self.grader_for(questions)
        self._questions = {question.id: question for question in questions}
        self._messages = partial(messages_of, grader=name, system=self.system, instruction=self.instruction)
        # Built here only to be checked and measured: a race may have a hundred prompts for each question.
        prompts = list(map(self._messages, questions))
        lengths = [sum(len(str(part["content"])) for part in own) for own in prompts]
        self._prompt_length = fmean(lengths) if lengths else None
        only_text = all(isinstance(part["content"], str) for own in prompts for part in own)
        self._longest_prompt = (
            max(map(str, prompts), key=most_prompt_tokens, default=None) if only_text else None
        )
        prompt = None if wording == [None, None] else digest(wording)
        settings = endpoint_settings(name, prompt, self.served[0][0].parameters)
        sampling = max(by_temperature(model.parameters.get("temperature")) for model, _ in self.served)
        return Benchmark(settings, sampling=sampling)

    def fingerprints(self) -> Sequence[Fingerprint]:
        return [Fingerprint.of(m.model, m.parameters, m.endpoint.base_url) for m, _ in self.served]

    def prompt_length(self) -> float | None:
        return self._prompt_length

    def load(self) -> Scoring:
        meters = [Meter(model.price) for model, _ in self.served]
        functions = [partial(self._observe, *each, m) for each, m in zip(self.served, meters, strict=True)]
        most = _MOST_IN_FLIGHT if self.concurrency is None else self.concurrency
        throttles = [
            client.throttles.setdefault(model.model, Throttle(self.concurrency or FIRST_LIMIT, most))
            for model, client in self.served
        ]
        for (model, _), meter in zip(self.served, meters, strict=True):
            meter.most = self._most_usage(model.parameters)
        return Scoring(
            functions,
            concurrency=most,
            meters=meters,
            limit=lambda: sum(throttle.limit for throttle in throttles),
            interruptible=True,
        )

    def _most_usage(self, parameters: Mapping[str, Any]) -> Usage | None:
        """Known if the reply has a limit, and nothing but text is sent."""
        limits = [parameters[name] for name in ("max_tokens", "max_completion_tokens") if name in parameters]
        counts = [*limits, parameters.get("n", 1)]
        if self._longest_prompt is None or not limits or not all(type(n) is int and n > 0 for n in counts):
            return None
        # Parameters such as `tools` become a part of the prompt.
        prompt = most_prompt_tokens(self._longest_prompt + json.dumps(dict(parameters), default=str))
        return Usage(1, prompt, max(limits) * counts[-1])

    def supervise(self, session: Session, score: Callable[[], None]) -> Json:
        self.repeats = session.repeats
        with self.replies.open():
            score()
        return {}

    def _observe(
        self, model: EndpointModel, client: ChatClient, meter: Meter, question: Question
    ) -> Observation:
        question = replace(self._questions[question.id], draw=question.draw)
        parameters = reseeded(model.parameters) if self.repeats else model.parameters
        try:
            reply = client.complete(model.model, self._messages(question), **parameters)
        except ChatError as error:
            meter.carry(meter.charge(error.usage))
            if isinstance(error, ChatCancelledError):
                meter.count_cancelled(error.sent)
                raise
            # Only a fault of this one request may be scored by the failure rule. Others end the run.
            passing = isinstance(error, ChatFailedError) and client.usage.requests > 0
            if passing or isinstance(error, chat.ChatRefusedError):
                raise
            keyless = model.endpoint.key_variable is None and not isinstance(error, ChatFailedError)
            advice = ". No key was sent: if it needs one, name its variable with --key-env" if keyless else ""
            raise Halt(ChatError(f"{error}{advice}")) from None
        bill = meter.charge(reply.usage)
        try:
            score = self._grade(question, reply.text)
        except Exception as error:
            meter.carry(bill)
            raise Halt(ScoringError(f"the grader failed on question {question.id!r}: {error!r}")) from error
        record: Json = {"id": question.id, "model": model.model, "reply": reply.text, "score": score}
        record |= without_none({"draw": question.draw if self.repeats else None, "entrant": self.entrant})
        self.replies.add(record, reply.finish_reason)
        return Observation(score, bill.cost, bill.tokens, output=reply.text)


def evaluate(
    model: EndpointModel,
    *,
    baseline: EndpointModel | None = None,
    grader: str | Grader | None = None,
    system: str | None = None,
    instruction: str | None = None,
    concurrency: int | None = None,
    timeout: float = 120.0,
    replies: Path | None = None,
    options: RunOptions | None = None,
    **more: Any,
) -> Report:
    """Evaluate a served model on the questions that the server asks.

    Args:
        baseline: A second model, which makes the run paired.
        grader: exact, contains, choice, numeric, or a function of a question and a reply.
            Left out, the answers decide.
        instruction: Ends each prompt, in the place of the grader's own.
        concurrency: The most requests in flight, which is also where the run starts. Left out, it starts at
            16 and may grow to 256. Either way it backs off at a rate limit or a queue.
        timeout: Seconds to wait for one answer.
        replies: A JSON Lines file that each reply is added to.
        more: The fields of `RunOptions`, such as `bank`, `width` and `threshold`.
    """
    options, models = run_options(options, more), [model] if baseline is None else [model, baseline]
    kept = Replies(replies)
    models = [replace(m, price=m.price or price) for m, price in zip(models, options.prices, strict=False)]
    check_prices(each.price for each in models)
    with ExitStack() as stack:
        connect = partial(ChatClient, timeout=timeout, attempts=options.attempts or 6)
        served = [(each, stack.enter_context(connect(each.endpoint))) for each in models]
        harness = EndpointHarness(served, partial(grading, grader), system, instruction, concurrency, kept)
        return run_harness(harness, options)
