"""The runner for OpenAI-compatible endpoints, on banks whose questions carry a prompt and an answer."""

import json
import os
import re
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from faqserve_client.chat import (
    PROVIDERS,
    ChatClient,
    ChatError,
    ChatFailedError,
    ChatRefusedError,
    Endpoint,
    Usage,
)
from faqserve_client.commands import check_writable, note, warn
from faqserve_client.errors import InputError, ScoringError
from faqserve_client.failures import Halt
from faqserve_client.formats.identity import digest, endpoint_settings
from faqserve_client.harnesses.banking import Benchmark, bank_questions
from faqserve_client.harnesses.graders import Grader, pick_grader
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.prompts import messages_of
from faqserve_client.harnesses.run import Report, Run, run_options
from faqserve_client.harnesses.summary import usage_line
from faqserve_client.models import Json, Question

__all__ = ["EndpointModel", "evaluate"]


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


class _Asker:
    def __init__(self, messages: Mapping[str, list[Json]], grade: Grader, replies: IO[str] | None) -> None:
        self._messages, self._grade, self._replies = messages, grade, replies
        self._lock = threading.Lock()
        self.cut_short = 0

    def score(self, client: ChatClient, model: EndpointModel, questions: list[Question]) -> list[Any]:
        [question] = questions
        try:
            reply = client.complete(model.model, self._messages[question.id], **model.parameters)
        except ChatError as error:
            # A wrong key or address says nothing of the model, whatever the failure rule.
            passing = isinstance(error, ChatFailedError) and client.usage.requests > 0
            if passing or isinstance(error, ChatRefusedError):
                raise
            keyless = model.endpoint.key_variable is None and not isinstance(error, ChatFailedError)
            advice = ". No key was sent: if it needs one, name its variable with --key-env" if keyless else ""
            raise Halt(ChatError(f"{error}{advice}")) from None
        try:
            score = self._grade(question, reply.text)
        except Exception as error:
            raise Halt(ScoringError(f"the grader failed on question {question.id!r}: {error!r}")) from error
        with self._lock:
            self.cut_short += reply.finish_reason == "length"
            if self._replies is not None and not self._replies.closed:
                record = {"id": question.id, "model": model.model, "reply": reply.text, "score": score}
                print(json.dumps(record, default=str), file=self._replies, flush=True)
        return [score]


def _usage(models: list[EndpointModel], clients: list[ChatClient]) -> Json:
    costs = [
        (model.price[0] * client.usage.input_tokens + model.price[1] * client.usage.output_tokens) / 1e6
        for model, client in zip(models, clients, strict=True)
        if model.price is not None
    ]
    total = sum((client.usage for client in clients), Usage())
    return asdict(total) | {"cost": sum(costs) if len(costs) == len(models) else None}


def evaluate(
    model: EndpointModel,
    *,
    baseline: EndpointModel | None = None,
    grader: str | Grader | None = None,
    system: str | None = None,
    instruction: str | None = None,
    concurrency: int = 8,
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
        timeout: Seconds to wait for one answer.
        replies: A JSON Lines file that each reply is added to.
        more: The fields of `RunOptions`, such as `bank`, `width` and `threshold`.
    """
    options, models = run_options(options, more), [model] if baseline is None else [model, baseline]
    if replies is not None:
        check_writable(replies)
    if any(not 0 <= price < float("inf") for each in models for price in each.price or ()):
        raise InputError("a price must be 0 or more")
    with ExitStack() as stack:
        attempts = options.attempts or 6
        clients = [
            stack.enter_context(ChatClient(m.endpoint, timeout=timeout, attempts=attempts)) for m in models
        ]
        run = stack.enter_context(Run(options, None, baseline is not None))
        questions = bank_questions(run.client, run.bank) if run.bank else []
        name, grade = pick_grader(grader, questions)
        messages = {question.id: messages_of(question, name, system, instruction) for question in questions}
        prompt = None if system is None and instruction is None else digest([system, instruction])
        run.prepare(Benchmark(endpoint_settings(name, prompt, model.parameters)))
        if grader is None:
            note(f"grading by {name}; --grader chooses another way")
        run.start(*(each.model for each in models), max_pending=max(256, min(4 * concurrency, 10_000)))
        kept = stack.enter_context(Path(replies).open("a", encoding="utf-8")) if replies else None
        asker = _Asker(messages, grade, kept)
        try:
            scorers = [partial(asker.score, c, m) for c, m in zip(clients, models, strict=True)]
            run.score(scorers, concurrency=concurrency)
        except BaseException as error:
            error.add_note(f"Spent: {usage_line(_usage(models, clients))}")
            raise
        if asker.cut_short:
            warn(f"{asker.cut_short:,} replies ran out of tokens, and were graded as they stood")
        return run.report(usage=_usage(models, clients))
