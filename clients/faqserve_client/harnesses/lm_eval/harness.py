"""One lm-eval task with its models, as the drivers see it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, Self

from faqserve_client._clients.blocking import Client, Session
from faqserve_client._runner.banks import Benchmark, bank_name_for, bank_questions, find_bank
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.same_model import Fingerprint
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.calls import this_call
from faqserve_client._scoring.failures import Halt
from faqserve_client._scoring.spending import Bill, Meter, Usage
from faqserve_client.errors import InputError, ModelError, ScoringError
from faqserve_client.formats.identity import lm_eval_model_name
from faqserve_client.formats.lm_eval_answers import answer_in
from faqserve_client.formats.redaction import public_name
from faqserve_client.harnesses.lm_eval import apis
from faqserve_client.harnesses.lm_eval.benchmarks import (
    averages_of,
    benchmark_of,
    companions,
    denominators_of,
)
from faqserve_client.harnesses.lm_eval.choosing import name_of
from faqserve_client.harnesses.lm_eval.lists import (
    Shape,
    joint_shape,
    loads_for_each_list,
    shape_of,
)
from faqserve_client.harnesses.lm_eval.memory import Memory
from faqserve_client.harnesses.lm_eval.models import (
    NO_REPLY,
    USUAL_LIST,
    LmEvalModel,
    is_api,
    without_bars,
)
from faqserve_client.harnesses.lm_eval.samples import Output, Samples, sample_rows
from faqserve_client.harnesses.lm_eval.sampling import reseed_engines, sampling_of, with_its_own_seed
from faqserve_client.harnesses.lm_eval.scores import Score, mark, unanswered
from faqserve_client.harnesses.lm_eval.source import Library, Source
from faqserve_client.types import Json, Observation, Question

_VALUES_OF_A_TENSOR = 256


def model_name(model: Any) -> str:
    """Return a model's name from its arguments, or `baseline` for one that is already in memory."""
    if isinstance(model, LmEvalModel):
        return public_name(lm_eval_model_name(model.model_args) or model.model)
    return "baseline"


def _fingerprint(model: Any) -> Fingerprint:
    if isinstance(model, LmEvalModel):
        return Fingerprint.of(model.model, model.model_args, model.model_args.get("base_url"))
    # It is in memory. lm-eval's `LM` objects hold a network, or an API's name for one, as their `model`.
    network: Any = model if hasattr(model, "parameters") else getattr(model, "model", None)
    if not hasattr(network, "parameters"):
        name = network if isinstance(network, str) else None
        return Fingerprint.of(type(model).__name__, {"name": name}, getattr(model, "base_url", None))
    # A sharded or an offloaded tensor cannot be read here.
    tensors = (one.data for one in network.parameters())
    held = [one for one in tensors if type(one).__name__ == "Tensor" and not one.is_meta]
    # From all over each tensor, since an embedding's first row is often the padding's, which never changes.
    samples = [one.reshape(-1)[:: one.numel() // _VALUES_OF_A_TENSOR + 1].tolist() for one in held]
    return Fingerprint.of("network", {"weights": samples})


@dataclass
class LmEvalHarness(Harness):
    """Runs one lm-eval task or group, for a model and any baseline, on the questions that are asked."""

    library: Library
    source: Source
    label: str
    """What the user calls the task."""
    metric: str | None
    filter: str | None
    wanted: Sequence[Any]
    memory: Memory
    options: RunOptions
    in_a_suite: bool = False
    """In a suite, a task with several scores gets its usual one, and is not refused."""
    in_a_race: bool = False
    """In a race, the model loads only when it is its turn."""
    output: Output | None = None

    def __post_init__(self) -> None:
        self.name, self.task, self.models = "lm-eval", self.label, list(map(model_name, self.wanted))
        self.has_slow_rounds = any(map(loads_for_each_list, self.wanted))
        self._requests: list[Mapping[str, list[Any]]] = []
        self._repeats, self._session_id = False, ""
        self._samples: dict[tuple[str, int], Samples] = {}
        self._unfiled: list[tuple[int, list[Json], Json]] = []
        """The side, the rows and the facts of each answer that came before the session had an id."""

    def bank_name(self, client: Client) -> str:
        """Return the name of the task's bank or, if it has none, of a group's bank that holds it."""
        first = (self.metric or "").partition(",")[0]
        if first in (score[0] for score in self.source.menu.ratios):
            # Its questions weigh otherwise than in the task's other scores.
            return bank_name_for(f"{self.label}-{first}")
        task_bank = bank_name_for(self.label)
        if find_bank(client, task_bank) is None:
            ids = {question.id for questions in self.source.questions.values() for question in questions}
            for name in map(bank_name_for, self.library.index.holders(self.source.tasks)):
                bank = find_bank(client, name)
                if (
                    bank
                    and self._group_of(bank["settings"])
                    and ids <= {q.id for q in bank_questions(client, bank)}
                ):
                    return name
        return task_bank

    def _group_of(self, recorded: Json) -> list[str]:
        """The names that the bank was made for, if they hold this task and more."""
        names = str(recorded.get("task")).split(",")
        return names if self.source.tasks.keys() < self.library.index.leaves(names) else []

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """Choose the scores to estimate, and return the task's questions and settings."""
        source, whole = self.source, None
        headlines = list(averages_of(source))
        lenient = self.in_a_suite or self.options.guided
        self._scores = source.menu.choose(self.metric, self.filter, headlines, recorded, lenient)
        # A resumed session may have begun with an output, whether or not this command has one.
        all_keys = not self.in_a_race and (self.output or self.options.resumed)
        unasked = companions(source, self._scores, len(self.wanted) > 1) if all_keys else []
        self._scores += unasked
        self._ratios = denominators_of(source, self._scores)
        if group := self._group_of(recorded):
            # If the rest of the group does not load, the settings are the task's own, and so get a warning.
            whole = source
            with suppress(InputError, ModelError), without_bars():
                whole = self.library.load(group)
        self._sampling = sampling_of(source.tasks.values(), self.wanted)
        benchmark = benchmark_of(source, self._scores, self._ratios, whole, unasked)
        return replace(benchmark, sampling=self._sampling)

    def fingerprints(self) -> Sequence[Fingerprint]:
        """Identify each model by its arguments or, if it is in memory, by some of its weights."""
        return list(map(_fingerprint, self.wanted))

    def scores_in(self, session: Session) -> list[Score]:
        """Return the scores that the session estimates, the main one first."""
        further = session.info.get("metrics") or ()
        return [self._scores[0], *(score for score in self._scores[1:] if name_of(score) in further)]

    def samples(self, session_id: str, side: int) -> Samples:
        """Return the store of one model's answers in a session. Side 1 is the baseline."""
        assert self.output is not None
        return self._samples.setdefault((session_id, side), Samples(self.output, session_id, side))

    def load(self) -> Scoring:
        """Load the models, unless they wait for their turn in a race, and return the scoring functions."""
        if not self.in_a_race:
            may_repeat = self.in_a_suite or self._sampling.sampled or self.options.sampled
            self._open(bool(self.options.resumed and may_repeat))
        priced = zip(self.wanted, self.options.prices, strict=False)
        meters = [
            Meter(price, counts_tokens=is_api(model), flags=apis.FLAGS if is_api(model) else None)
            for model, price in priced
        ]
        functions = [partial(self._observe, side, meter) for side, meter in enumerate(meters)]
        if self.options.max_cost is not None or self.options.max_tokens_total is not None:
            for lm, requests, meter in zip(self.memory.lms, self._requests, meters, strict=False):
                meter.most = apis.most_usage(lm, requests.values()) if is_api(lm) else None
        self._shapes = [self._shape_of(model) for model in self.wanted]
        size, at_once = joint_shape(self._shapes, self.memory.batch_size)
        attempts = self.options.attempts or 3
        return Scoring(functions, size, at_once, attempts, batched=True, meters=meters, interruptible=True)

    def _shape_of(self, model: Any) -> Shape:
        if not isinstance(model, LmEvalModel) and hasattr(model, "modules"):
            return Shape(self.memory.batch_size or USUAL_LIST)
        first = next(iter(self._requests[0].values())) if self._requests else ()
        shape = shape_of(model, sum(request.repeats for request in first) or 1)
        return (
            shape if is_api(model) else Shape(self.memory.batch_size or shape.questions * self.memory.copies)
        )

    def prompt_length(self) -> float | None:
        """Return the mean characters of a question's prompts, or None before they are built."""
        asked = self._requests[0].values() if self._requests else ()
        lengths = [
            sum(len(str(request.args[0])) * request.repeats for request in requests) for requests in asked
        ]
        return fmean(lengths) if lengths else None

    def _open(self, with_new_seeds: bool) -> None:
        self.memory.hold(self.wanted, with_new_seeds)
        self._requests = self._requests or list(map(self.source.requests, self.memory.lms))

    def attend(self, session: Session) -> None:
        """Load the models if need be, and prepare them for this session's questions."""
        self._repeats, self._session_id, self._scores = session.repeats, session.id, self.scores_in(session)
        self._open(session.repeats)
        for search, requests in zip(self.memory.searches, self._requests, strict=True):
            if search is not None:
                search.expect(requests)
        if session.repeats:
            # The prompts are built, so from here on the seeds decide only the samples.
            self.memory.reseed()

    @classmethod
    def answer_side_by_side(cls, entrants: Sequence[Self]) -> bool:
        """Whether a race's entrants can answer at the same time, as prompts for one model can."""
        return all(entrant.wanted == entrants[0].wanted for entrant in entrants)

    @classmethod
    def supervise(cls, members: Sequence[tuple[Self, Session]], score: Callable[[], None]) -> Json:
        """Run `score` without lm-eval's progress bars."""
        # The run's own line shows the progress from here on.
        with without_bars():
            score()
        return {}

    def begun(self, session: Session) -> None:
        """Note the session's id, and store the answers that came before it had one."""
        self._session_id = session.id
        self._file_samples()

    def _file_samples(self) -> None:
        try:
            while self._session_id and self._unfiled:
                side, rows, about = self._unfiled.pop(0)
                self.samples(self._session_id, side).add(rows, **about)
        except OSError as cause:
            assert self.output is not None
            raise ScoringError(f"{self.output.folder}: the samples cannot be kept: {cause}") from None

    def _observe(self, side: int, meter: Meter, questions: list[Question]) -> list[Observation | Exception]:
        requests = self._requests[side]
        batch = [[unanswered(request) for request in requests[question.id]] for question in questions]
        bills: list[Bill | Exception] = [Bill()] * len(batch)
        if is_api(self.memory.lms[side]):
            bills = self._ask_in_parts(side, meter, batch)
        else:
            self._answer(side, batch)

        def mark_all() -> list[Observation | Exception]:
            marks: list[Observation | Exception] = []
            for answered, question, bill in zip(batch, questions, bills, strict=True):
                if isinstance(bill, Exception):
                    marks.append(bill)
                elif isinstance(marked := self._mark(side, answered, question), Observation):
                    marks.append(replace(marked, cost=bill.cost, tokens=bill.tokens))
                else:
                    meter.carry(bill)
                    marks.append(marked)
            return marks

        # Tasks time their checks with signals, which fail on other threads, and some score that as wrong.
        return this_call().on_the_runs_thread(mark_all)

    def _ask_in_parts(self, side: int, meter: Meter, batch: list[list[Any]]) -> list[Bill | Exception]:
        """Ask an API a long list in parts, so that one refusal does not discard the rest."""
        size, at_once = self._shapes[side]
        if len(batch) <= size:
            return list(self._ask_api(side, meter, batch))
        parts = [batch[start : start + size] for start in range(0, len(batch), size)]
        pool = ThreadPoolExecutor(at_once, "faqserve-part")
        try:
            asked = [pool.submit(copy_context().run, self._ask_api, side, meter, part) for part in parts]
            bills: list[Bill | Exception] = []
            for part, outcome in zip(parts, asked, strict=True):
                error = outcome.exception()
                bills += [error] * len(part) if isinstance(error, Exception) else outcome.result()
            return bills
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _ask_api(self, side: int, meter: Meter, batch: list[list[Any]]) -> list[Bill]:
        """Ask an API, and return each question's share of the bill, since it states only the total."""
        with apis.exchange(meter, fresh_seeds=self._repeats) as exchange:
            try:
                self._answer(side, batch)
            except BaseException:
                meter.carry(meter.charge(sum(exchange.used, Usage())))
                raise
        return meter.charge(sum(exchange.used, Usage())).split(len(batch))

    def _answer(self, side: int, batch: list[list[Any]]) -> None:
        lm = self.memory.lms[side]
        by_type: dict[str, list[Any]] = defaultdict(list)
        for request in (request for requests in batch for request in requests):
            by_type[request.request_type] += [request] * request.repeats
        for kind, repeated in by_type.items():
            sent = repeated
            if self._repeats and not is_api(lm):
                reseed_engines(lm)
                sent = list(map(with_its_own_seed, repeated))
            responses = self.memory.answer(side, kind, sent)
            for request, response in zip(repeated, responses, strict=True):
                request.resps.append(response)

    def _mark(self, side: int, requests: list[Any], question: Question) -> Observation | Exception:
        for reply in (reply for request in requests for reply in request.resps):
            if reply is None or (isinstance(reply, str) and reply.startswith(NO_REPLY)):
                return RuntimeError(f"the endpoint sent no reply: {str(reply).removeprefix(NO_REPLY)[:300]}")
            if isinstance(reply, tuple) and reply[0] != reply[0]:
                # lm-eval would take the first choice, as after an overflow in float16.
                return RuntimeError("the model gave NaN for a log-likelihood")
        try:
            task = self.source.tasks[requests[0].task_name]
            filters = [each.name for each in task._filters] if self.output else [s[1] for s in self._scores]
            marks = {how: mark(task, requests, how) for how in dict.fromkeys(filters)}
            first, *further = (self._value(s, marks[s[1]][s[0]], question) for s in self._scores)
            row = {"arguments": [each.args for each in requests], "resps": [each.resps for each in requests]}
            row |= {"target": task.doc_to_target(requests[0].doc), **marks[self._scores[0][1]]}
            answer = answer_in(row, self._scores[0][0], task.config.target_delimiter)
        except Exception as cause:
            error = ScoringError(f"the task failed to mark question {question.id!r}: {cause!r}")
            error.__cause__ = cause
            return Halt(error)
        if self.output is not None:
            about = {"question": question.id, "draw": question.draw, "score": float(first)}
            self._unfiled.append((side, sample_rows(task, requests, marks), about))
            try:
                self._file_samples()
            except ScoringError as error:
                return Halt(error)
        metrics = dict(zip(map(name_of, self._scores[1:]), further, strict=True)) or None
        return Observation(first, metrics=metrics, margin=answer.margin, output=answer.reply)

    def _value(self, score: Score, marked: Any, question: Question) -> Any:
        if score not in self._ratios:
            return marked
        if len(marked) != (count := self._ratios[score][question.id]):
            raise ValueError(f"{score[0]} has {len(marked)} items, and the question shows {count}")
        return sum(marked) / count
