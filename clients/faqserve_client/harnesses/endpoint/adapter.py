"""Asking a chat endpoint a bank's questions, and grading its replies."""

import contextvars
import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from faqserve_client._clients.blocking import Session
from faqserve_client._llm import batch_api
from faqserve_client._llm.chat import (
    PROVIDERS,
    TIMEOUT_SECONDS,
    ChatCancelledError,
    ChatClient,
    ChatError,
    ChatFailedError,
    ChatRefusedError,
    ChatTimeoutError,
    Endpoint,
    Reply,
)
from faqserve_client._llm.throttle import FIRST_LIMIT, Throttle
from faqserve_client._replies.kept import keep_judging
from faqserve_client._runner.banks import Benchmark
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.named_banks import banks_of_a_suite, run_on_banks
from faqserve_client._runner.options import RunOptions, check_prices, run_options
from faqserve_client._runner.report import Report
from faqserve_client._runner.same_model import Fingerprint
from faqserve_client._runner.sampling import by_temperature, reseeded
from faqserve_client._scoring.advice import advice_on, last_resort
from faqserve_client._scoring.batches import MAX_BATCH, Scoring
from faqserve_client._scoring.failures import Halt
from faqserve_client._scoring.spending import Flags, Meter, Usage, most_usage_of
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note, status, warn
from faqserve_client._waves.jobs import DEFAULT_FOLDER
from faqserve_client._waves.options import refuse_an_unfinished
from faqserve_client._waves.scorer import Outcomes, WaveScorer, refuse_to_leave_behind
from faqserve_client.errors import CapError, InputError
from faqserve_client.formats import redaction
from faqserve_client.formats.identity import digest, endpoint_settings
from faqserve_client.harnesses.endpoint.batches import PRICE_SHARE, BatchRunner, Ungraded
from faqserve_client.harnesses.endpoint.columns import passage_of
from faqserve_client.harnesses.endpoint.graders import BuiltIn, Grader, pick_grader
from faqserve_client.harnesses.endpoint.judges import Judge, JudgeError, JudgeOfBank, SeatedJudge
from faqserve_client.harnesses.endpoint.marking import Marker, paid
from faqserve_client.harnesses.endpoint.models import (
    EndpointEntrant,
    EndpointModel,
    endpoint_apart_from,
    endpoint_beside,
    entrant_of,
    fingerprint_of,
)
from faqserve_client.harnesses.endpoint.prompts import messages_of
from faqserve_client.harnesses.endpoint.replies import Replies, Watch
from faqserve_client.harnesses.endpoint.samples import Reduce, Samples, side_by_side
from faqserve_client.types import Json, Observation, Question, without_none

_FLAGS = Flags(
    model="--model and --base-url",
    key="the variable that --key-env names",
    timeout="--timeout",
    concurrency="--concurrency",
    system="--system",
    max_tokens="--max-tokens",
    temperature="--temperature",
    other="--parameter {}",
)
_MOST_IN_FLIGHT = 256
_MOST_BATCHES_AT_ONCE = 32
_BATCH_ATTEMPTS = 3


def grading(
    given: str | Grader | SeatedJudge | None, questions: Sequence[Question]
) -> tuple[str, Grader | JudgeOfBank]:
    """Return the grader's name and the grader, and tell the user what was chosen for them."""
    if isinstance(given, SeatedJudge):
        judge = JudgeOfBank(given, questions)
        if judge.references:
            note(f"the judge is shown the reference answer of {counted(len(judge.references), 'question')}")
        return given.metric, judge
    name, grade = pick_grader(given, questions)
    if given is None and questions:
        status(f"grading by {name}; --grader chooses another way")
    return name, grade


def seat(
    judge: Judge | None,
    grader: str | Grader | None,
    models: Sequence[EndpointModel],
    options: RunOptions,
    connect: Callable[[Endpoint], ChatClient],
) -> tuple[str | Grader | SeatedJudge | None, RunOptions]:
    """Return what grades the models' replies, and the options with the scale that its scores need."""
    if judge is None:
        return grader, options
    if grader is not None:
        raise InputError("give a judge or --grader, and not both")
    endpoint = endpoint_apart_from(judge.model, *(endpoint_beside(model, judge.model) for model in models))
    seated = SeatedJudge(judge, options.scale, connect(endpoint))
    return seated, replace(options, scale=seated.scale or (0, 1))


@dataclass
class EndpointHarness(Harness):
    """Asks one or two served models the questions of one bank, and grades their replies."""

    sides: list[tuple[EndpointEntrant, ChatClient]]
    """The model, and then in a paired run the baseline, each with its wording."""
    grader_for: Callable[[Sequence[Question]], tuple[str, Grader | JudgeOfBank]]
    concurrency: int | None
    replies: Replies
    entrant: str | None = None
    """Its name in a race."""
    suite_task: str | None = None
    """Its name in a suite."""
    samples: Samples = field(default_factory=Samples)
    batches: Path | None = None
    """The folder that keeps the waves, if they are sent as batches."""
    repeats: bool = False
    resumed: bool = False

    def __post_init__(self) -> None:
        self.name, self.task = "endpoint", None
        self.served = [(side.model, client) for side, client in self.sides]
        self._wordings = [[side.system, side.instruction] for side, _ in self.sides]
        self._judge: JudgeOfBank | None = None
        self._kept_for: set[str] = set()
        self.has_slow_rounds = self.batches is not None
        self.run_ids: list[str] = []
        self._scorers: list[WaveScorer] = []
        self.models = [redaction.public({"model": model.model})["model"] for model, _ in self.served]
        redaction.register(*({"model": model.model, **model.parameters} for model, _ in self.served))

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """Choose the grader, check every prompt, and return the settings that the scores are made with."""
        questions = stored()
        name, self._grade = self.grader_for(questions)
        self._judge = self._grade if isinstance(self._grade, JudgeOfBank) else None
        if self.samples.reduce == "vote" and (name == "contains" or not isinstance(self._grade, BuiltIn)):
            raise InputError(
                f"--reduce vote must read each reply's answer, which the grader {name!r} does not"
            )
        self._questions = {question.id: question for question in questions}
        self._messages = [
            partial(messages_of, grader=name, system=system, instruction=instruction)
            for system, instruction in self._wordings
        ]
        # Built here only to be checked and measured: a race may have a hundred prompts for each question.
        prompts = [list(map(messages, questions)) for messages in self._messages]
        lengths = [sum(len(str(part["content"])) for part in messages) for messages in prompts[0]]
        self._prompt_length = fmean(lengths) if lengths else None
        self._most = [
            _most_usage(model, its_prompts, self.samples.count)
            for (model, _), its_prompts in zip(self.served, prompts, strict=True)
        ]
        self._watches = [
            Watch(self.entrant or model, name, len(questions), is_on=not self.resumed)
            for model in self.models
        ]
        # Release 0.2.0 left passages out, and its runs must not pass for the same.
        passages = ["with passages"] * any(map(passage_of, questions))
        settings = []
        for (model, _), wording in zip(self.served, self._wordings, strict=True):
            prompt = None if wording + passages == [None, None] else digest(wording + passages)
            settings.append(self.samples.in_settings(endpoint_settings(name, prompt, model.parameters)))
        sampling = max(by_temperature(model.parameters.get("temperature")) for model, _ in self.served)
        if self._judge and not sampling.sampled and self._judge.judge.sampling.sampled:
            sampling = self._judge.judge.sampling
        if self.samples.count > 1 and not sampling.sampled:
            warn(f"{sampling.cause}, so the {self.samples.count} repeats will mostly be copies")
        baseline = {} if settings[-1] == settings[0] else settings[-1]
        return Benchmark(settings[0], sampling=sampling, baseline_settings=baseline)

    def fingerprints(self) -> Sequence[Fingerprint]:
        """Identify each model by its name, its parameters and its address, and a baseline by its wording."""
        judge = fingerprint_of(self._judge.judge.model).address if self._judge else None
        return [
            fingerprint_of(model, wording=None if wording == self._wordings[0] else wording)._replace(
                judge_address=judge
            )
            for (model, _), wording in zip(self.served, self._wordings, strict=True)
        ]

    def prompt_length(self) -> float | None:
        """Return the mean length of the prompts, in characters."""
        return self._prompt_length

    def load(self) -> Scoring:
        """Return the scoring functions, with a meter and a limit on requests for each model."""
        meters = [Meter(model.price, flags=_FLAGS) for model, _ in self.served]
        for meter, bound in zip(meters, self._most, strict=True):
            meter.most = bound
            meter.judge = self._judge.meter(bound, self.samples.count) if self._judge else None
        most = _MOST_IN_FLIGHT if self.concurrency is None else self.concurrency
        if self._judge is not None:
            judge = self._judge.judge
            judge.client.throttles.setdefault(
                judge.model.model, Throttle(self.concurrency or FIRST_LIMIT, most)
            )
        about = without_none({"entrant": self.entrant, "task": self.suite_task})
        self._markers = [
            Marker(self._grade, self.samples, meter, watch, self.replies, {"model": model, **about})
            for model, meter, watch in zip(self.models, meters, self._watches, strict=True)
        ]
        if self.batches is not None:
            return self._in_batches(self.batches, meters)
        functions = [partial(self._observe, side, meter) for side, meter in enumerate(meters)]
        throttles = [
            client.throttles.setdefault(model.model, Throttle(self.concurrency or FIRST_LIMIT, most))
            for model, client in self.served
        ]
        return Scoring(
            functions,
            concurrency=most,
            meters=meters,
            limit=lambda: math.ceil(sum(throttle.limit for throttle in throttles) / self.samples.count),
            interruptible=True,
        )

    def runs(self, bank: str | None, judged: str | None) -> list[str]:
        """For each model, a digest that only this command has. `judged` is any judge's metric."""
        asking = [*self._wordings[0], vars(self.samples), self.suite_task, bank, judged]
        return [digest([*fingerprint, asking]) for fingerprint in self.fingerprints()]

    def _in_batches(self, folder: Path, meters: list[Meter]) -> Scoring:
        for side, ((model, client), meter) in enumerate(zip(self.served, meters, strict=True)):
            runner = BatchRunner(
                client, meter, model.model, self.samples.count, partial(self._requests, side)
            )
            self._scorers.append(WaveScorer(runner, meter, folder, self.run_ids[side], side))
        prompts = (messages(one) for messages in self._messages for one in self._questions.values())
        prompt = max((len(json.dumps(messages)) for messages in prompts), default=0)
        longest = prompt + max(len(json.dumps(m.parameters)) for m, _ in self.served) + 1000
        requests = min(batch_api.MOST_REQUESTS, batch_api.MOST_BYTES // longest)
        return Scoring(
            [partial(self._observe_wave, side) for side in range(len(meters))],
            batch_size=max(min(requests // self.samples.count, MAX_BATCH), 1),
            batched=True,
            concurrency=_MOST_BATCHES_AT_ONCE,
            attempts=_BATCH_ATTEMPTS,
            meters=meters,
            interruptible=True,
        )

    @classmethod
    def answer_side_by_side(cls, entrants: Sequence[Self]) -> bool:
        """Whether a race's entrants can answer at the same time.

        They cannot if one of the user's servers has several of the models, since it may hold only one in
        memory.
        """
        models = {(model.endpoint.base_url, model.model) for one in entrants for model, _ in one.served}
        hosted = {provider.base_url for provider in PROVIDERS.values()}
        addresses = [address for address, _ in models if address not in hosted]
        return len(set(addresses)) == len(addresses)

    @classmethod
    def supervise(cls, members: Sequence[tuple[Self, Session]], score: Callable[[], None]) -> Json:
        """Run `score` with the replies file open, and raise if some model's replies held no answer."""
        with members[0][0].replies.open():
            score()
        # A run can reach its end on fewer replies without an answer than would have stopped it.
        for member, session in members:
            if objection := next(filter(None, (watch.objection() for watch in member._watches)), None):
                study = objection.study_id = session.info["study"]
                objection.session_id = None if study else session.id
                flag = f"--study {study}" if study else f"--session {session.id}"
                objection.add_note(f"To see the result all the same, add {flag}")
                raise objection
        return {}

    def attend(self, session: Session) -> None:
        """Note the session's scale, and whether it asks questions again."""
        self.repeats = session.repeats
        for marker in self._markers:
            marker.scale, marker.keeps_draws = session.info["scale"], session.repeats
        for scorer in self._scorers:
            scorer.attend(session)
        self.begun(session)

    def begun(self, session: Session) -> None:
        """Keep what the judge is shown beside the replies, so that people can check its verdicts."""
        if self._judge is not None and session.id and session.id not in self._kept_for:
            self._kept_for.add(session.id)
            keep_judging(session.id, self._judge.judging)

    def _requests(self, side: int, question: Question) -> list[Json]:
        """Return a request for each sample of the question."""
        model = self.served[side][0]
        fixed = {"model": model.model, "messages": self._messages[side](self._questions[question.id])}
        is_fresh = self.repeats or self.samples.count > 1
        return [
            {**(reseeded(model.parameters) if is_fresh else model.parameters), **fixed}
            for _ in range(self.samples.count)
        ]

    def _observe(self, side: int, meter: Meter, question: Question) -> Observation:
        if unjudged := self._markers[side].unjudged.pop((question.id, question.draw), None):
            return self._graded(side, question, unjudged)
        model, client = self.served[side]
        found = side_by_side(
            [partial(self._ask, model, client, meter, r) for r in self._requests(side, question)]
        )
        replies = [one for one in found if isinstance(one, Reply)]
        if faults := [one for one in found if isinstance(one, BaseException)]:
            for reply in replies:
                meter.carry(reply.bill)
            raise next((fault for fault in faults if isinstance(fault, Halt)), faults[0])
        return self._graded(side, question, replies)

    def _observe_wave(self, side: int, questions: Sequence[Question]) -> Outcomes:
        """Get the questions' replies from batches, and grade them. A judge is called directly."""
        marker, scorer, outcomes = self._markers[side], self._scorers[side], Outcomes()
        if self._judge and marker.meter.judge and not self._judge.judge.client.answering:
            # A mistyped judge must show now, and not after a batch has been paid for.
            self._judge.judge.try_out(marker.meter.judge)
        for question in questions:
            if unjudged := marker.unjudged.pop((question.id, question.draw), None):
                outcomes[question.id] = Ungraded(replies=unjudged)
        if rest := [question for question in questions if question.id not in outcomes]:
            outcomes |= scorer(rest)
        halts: list[Halt] = []

        def grade(question: Question) -> Observation | Exception:
            if not isinstance(outcome := outcomes[question.id], Ungraded):
                return outcome
            if halts and self._judge:
                return halts[0]
            is_charged = (question.id, question.draw) in scorer.charged
            try:
                return self._graded(side, question, paid(outcome.replies) if is_charged else outcome.replies)
            except (Halt, JudgeError, ChatCancelledError) as error:
                scorer.note_carried(question)
                halts.extend([error] if isinstance(error, Halt) else [])
                return error

        with ThreadPoolExecutor((self.concurrency or _MOST_IN_FLIGHT) if self._judge else 1) as pool:
            graded = {q.id: pool.submit(contextvars.copy_context().run, grade, q) for q in questions}
        return {id: outcome.result() for id, outcome in graded.items()}

    def _graded(self, side: int, question: Question, replies: Sequence[Reply]) -> Observation:
        return self._markers[side].observe(replace(self._questions[question.id], draw=question.draw), replies)

    def _ask(self, model: EndpointModel, client: ChatClient, meter: Meter, request: Json) -> Reply:
        try:
            return client.send(request, meter)
        except CapError as error:
            raise Halt(error) from None
        except (ChatCancelledError, ChatRefusedError, ChatTimeoutError):
            raise
        except ChatError as error:
            # Only a fault of this one request may be scored by the failure rule. Others end the run.
            meter.has_answered |= model.model in client.answering
            if isinstance(error, ChatFailedError) and meter.has_answered:
                raise
            advice = advice_on(error, _FLAGS, has_answered=False)
            words = advice.words if advice else last_resort(error, _FLAGS, has_answered=False)
            if not client.has_a_key and error.status_code in (400, 401, 403):
                words = "No key was sent: if it needs one, name its variable with --key-env"
            raise Halt(ChatError(f"{str(error).removesuffix('.')}. {words}")) from None


def _most_usage(model: EndpointModel, prompts: Sequence[list[Json]], samples: int) -> Usage | None:
    # The limit's longer name may take the place of `max_tokens`, and its letters count too.
    request = {"max_completion_tokens": None, **model.parameters, "model": model.model}
    bounds = [most_usage_of(request | {"messages": messages}) for messages in prompts]
    most = None if None in bounds else max(filter(None, bounds), key=lambda one: one.tokens, default=None)
    return most and sum([most] * samples, Usage())


def evaluate(
    model: EndpointModel,
    *,
    baseline: EndpointModel | EndpointEntrant | None = None,
    grader: str | Grader | None = None,
    judge: Judge | None = None,
    system: str | None = None,
    instruction: str | None = None,
    concurrency: int | None = None,
    timeout: float = TIMEOUT_SECONDS,
    replies: Path | None = None,
    repeats: int = 1,
    reduce: Reduce = "mean",
    batch: bool = False,
    folder: Path = DEFAULT_FOLDER,
    options: RunOptions | None = None,
    **more: Any,
) -> Report[Any]:
    """Estimate a served model's score on a bank, by asking only the questions that the server chooses.

    The bank's questions must carry their prompts and, without a judge, their answers. Several banks, as
    `bank="a,b"` or `bank="TASK=BANK,TASK=BANK"`, make a suite. Returns a `Report`, whose `result` has the
    estimate.

    Args:
        model: The model, and where it is served.
        baseline: A second model, which makes the run paired. An `EndpointEntrant` has its own wording.
        grader: choice, numeric, math, exact, contains, auto, or a function of a question and a reply. Left
            out, it is chosen to suit the bank's answers.
        judge: A model that grades by a rubric, in a grader's place. With `scale` it gives marks.
        system: A system prompt.
        instruction: Ends each prompt, in the place of the grader's own.
        concurrency: The most requests in flight, which is also where the run starts. Left out, it starts at
            16 and may grow to 256. Either way it backs off at a rate limit or a queue.
        timeout: Seconds to wait for one answer.
        replies: A JSON Lines file that each reply is added to.
        repeats: How many samples make up a question's score.
        reduce: How they do: `mean`, `any` for pass@k, `all` for pass^k, or `vote` for the commonest answer.
        batch: Whether to send each wave through the provider's Batch API. That counts as half the price.
        folder: Keeps the batches' ids, by which a run is resumed.
        options: The run's options as one object.
        more: The fields of `RunOptions`, such as `bank`, `width` and `threshold`.
    """
    options, kept = run_options(options, more), Replies(replies)
    attempts = options.attempts or 6
    sides = [entrant_of(given, system, instruction) for given in (model, baseline) if given is not None]
    models = [side.model for side in sides]
    models = [replace(m, price=m.price or price) for m, price in zip(models, options.prices, strict=False)]
    check_prices(each.price for each in models)
    if batch:
        models = [
            replace(m, price=m.price and (m.price[0] * PRICE_SHARE, m.price[1] * PRICE_SHARE)) for m in models
        ]
        if any(each.price for each in models):
            direct = ". The judge is called directly, at its full price" if judge else ""
            note(f"requests in a batch are counted at half of the price given{direct}")
    how: Json = {"samples": Samples(repeats, reduce), "resumed": bool(options.resumed)}
    how["batches"] = Path(folder) if batch else None
    with ExitStack() as stack:

        def connect(endpoint: Endpoint) -> ChatClient:
            return stack.enter_context(ChatClient(endpoint, timeout=timeout, attempts=attempts))

        marking, options = seat(judge, grader, models, options, connect)
        served = [
            (replace(side, model=each), connect(endpoint_beside(each, judge.model if judge else None)))
            for side, each in zip(sides, models, strict=True)
        ]
        asking = served, partial(grading, marking), concurrency, kept
        banks = banks_of_a_suite(options)
        tasks = {task: EndpointHarness(*asking, suite_task=task, **how) for task in banks or [None]}
        if batch:
            for harness in tasks.values():
                harness.run_ids = harness.runs(
                    options.bank, marking.metric if isinstance(marking, SeatedJudge) else None
                )
            runs = [run for harness in tasks.values() for run in harness.run_ids]
            refuse_an_unfinished(options, Path(folder), runs)
        elif options.resumed:
            refuse_to_leave_behind(Path(folder), options.resumed, "--batch")
        return run_on_banks(tasks, banks, options)
