"""Any program as a harness."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from faqserve_client._clients.blocking import Session
from faqserve_client._runner.banks import Benchmark
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.named_banks import banks_of_a_suite, run_on_banks
from faqserve_client._runner.options import RunOptions, check_call_cost, run_options
from faqserve_client._runner.report import Report
from faqserve_client._runner.same_model import Fingerprint, weight_files
from faqserve_client._scoring.batches import MAX_BATCH, Scoring
from faqserve_client._scoring.spending import Bill, Meter
from faqserve_client._waves.jobs import DEFAULT_FOLDER
from faqserve_client._waves.options import refuse_an_unfinished
from faqserve_client._waves.scorer import Outcomes, WaveScorer
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import digest
from faqserve_client.harnesses.command.program import Program
from faqserve_client.harnesses.command.running import ProgramRunner
from faqserve_client.types import Json, Question

_USUAL_ATTEMPTS = 3


@dataclass
class CommandHarness(Harness):
    """Has a program score the questions of one bank, for one model or two.

    Attributes:
        suite_task: Its name in a suite. That, or else the bank's name, is the value of `{task}`.
        bound: The most that one question can take.
    """

    program: Program
    models: Sequence[str]
    suite_task: str | None
    metric: str | None
    bound: Bill
    folder: Path
    options: RunOptions

    def __post_init__(self) -> None:
        self.name, self.task = "command", None
        self.asks_by_id = self.has_slow_rounds = True

    @property
    def runs(self) -> list[str]:
        """For each model, a digest that only this command has."""
        return [digest([one.model, self.suite_task, self.options.bank]) for one in self.fingerprints()]

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """Take the bank's questions. The program grades as it likes, so there are no settings."""
        self._questions = {question.id: question for question in stored()}
        broken = (id for id in self._questions if len(id.splitlines()) != 1)
        if "ids" in self.program.placeholders and (id := next(broken, None)):
            raise InputError(f"the id {id!r} cannot stand on one line: use {{questions}} in place of {{ids}}")
        return Benchmark({})

    def fingerprints(self) -> Sequence[Fingerprint]:
        """Identify each model by its name, the command, and any checkpoints that those name."""
        words = list(self.program.words)
        return [
            Fingerprint(digest([model, words, self.metric, _checkpoints([model, *words])]), digest(None))
            for model in self.models
        ]

    def load(self) -> Scoring:
        """Return a scoring function for each model, which takes a whole wave."""
        has_a_rule, self._runners, self._scorers = self.options.failure_score is not None, [], []
        for side, (model, run) in enumerate(zip(self.models, self.runs, strict=True)):
            meter = Meter(counts_tokens=False, stated_bound=self.bound)
            names = {"model": model, "task": self.suite_task or ""}
            self._runners.append(runner := ProgramRunner(self.program, names, self.metric, meter, has_a_rule))
            self._scorers.append(WaveScorer(runner, meter, self.folder, run, side))
        return Scoring(
            [partial(self._score, scorer) for scorer in self._scorers],
            batch_size=MAX_BATCH,
            batched=True,
            attempts=self.options.attempts or _USUAL_ATTEMPTS,
            meters=[runner.meter for runner in self._runners],
        )

    def attend(self, session: Session) -> None:
        """Tell the scorers which session they work for."""
        for runner, scorer in zip(self._runners, self._scorers, strict=True):
            runner.attend(session.info)
            scorer.attend(session)

    def _score(self, scorer: WaveScorer, asked: Sequence[Question]) -> Outcomes:
        # A question that only tests whether the program works may come without its text.
        return scorer([replace(self._questions[question.id], draw=question.draw) for question in asked])


def _checkpoints(words: Sequence[str]) -> list[Any]:
    """Describe the weights in the folders and files that arguments name, also after `=`."""
    places = (part for word in words for part in re.split("[=,]", word) if 0 < len(part) < 250)
    # A script may be mended and the run resumed, so of single files only weights count.
    kept = (place for place in places if place.endswith((".gguf", ".safetensors")) or Path(place).is_dir())
    return [found for place in kept if (found := weight_files(place))]


def _name_for(program: Program) -> str:
    """Name a model after its program's file. Other arguments may hold keys, and so are only hashed."""
    files = [word for word in program.words[1:2] if len(word) < 250 and Path(word).is_file()]
    return f"{Path((files or program.words)[0]).name} {digest(list(program.words), 6)}"


def evaluate(
    program: Sequence[str],
    *,
    model: str | None = None,
    baseline_model: str | None = None,
    metric: str | None = None,
    max_call_cost: float | None = None,
    folder: Path = DEFAULT_FOLDER,
    options: RunOptions | None = None,
    **more: Any,
) -> Report[Any]:
    """Estimate a model's score on a bank, by starting a program once for each wave of questions.

    Several banks, as `bank="a,b"`, make a suite. Returns a `Report`, whose `result` has the estimate.

    Args:
        program: The program and its arguments. In these, `{ids}` and `{questions}` stand for files of the
            wave's questions, and `{results}` for where to write their scores. `{wave}`, `{model}` and
            `{task}` are filled in too.
        model: The model's name. Left out, it is named after the program.
        baseline_model: A second model, which makes the run paired. The program is started for each.
        metric: Which of the results' scores to take, if not the usual one.
        max_call_cost: The most that one question can cost. With it, `max_cost` is never passed.
        folder: Keeps each wave's files.
        options: The run's options as one object.
        more: The fields of `RunOptions`, such as `bank`, `width` and `waves`.
    """
    options, given = run_options(options, more), Program(list(map(str, program)))
    given.check()
    options.refuse(("price", "baseline_price"), "a program states each question's cost, so its run")
    model = model or options.name
    if model is None and "model" in given.placeholders:
        raise InputError("the program's arguments have {model}: give --model")
    if baseline_model is not None and "model" not in given.placeholders:
        raise InputError("with a baseline, the program's arguments need {model}, to tell the two apart")
    check_call_cost(max_call_cost)
    models = [model or _name_for(given), *filter(None, [baseline_model])]
    banks = banks_of_a_suite(options)
    tasks = {
        task: CommandHarness(given, models, task, metric, Bill(max_call_cost), Path(folder), options)
        for task in banks or [None]
    }
    runs = [run for harness in tasks.values() for run in harness.runs]
    refuse_an_unfinished(options, Path(folder), runs)
    return run_on_banks(tasks, banks, options)
