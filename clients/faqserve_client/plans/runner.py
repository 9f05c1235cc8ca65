"""Running a plan: ask, score, and gather everything in one table. A rerun goes on where the last stopped."""

import itertools
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from faqserve_client._llm.chat import TIMEOUT_SECONDS, ChatError, ChatRefusedError, Endpoint
from faqserve_client._runner.flags import option
from faqserve_client._scoring.advice import advice_on
from faqserve_client._scoring.failures import outcome_of
from faqserve_client._scoring.spending import SHORTFALLS, Flags, Usage
from faqserve_client._tables import Row, cell, read_rows, write_rows
from faqserve_client.errors import InputError, ScoringError
from faqserve_client.plans import grading, prompts, retrieval
from faqserve_client.plans.journal import Journal
from faqserve_client.plans.models import Models

REPLY_COLUMNS = ("input", "reply", "finish_reason", "input_tokens", "output_tokens", "error")
_JUDGE_ATTEMPTS = 3
_REFUSALS_BEFORE_STOP = 20
_FLAGS = Flags(
    model="the models' names, --base-url and --provider",
    key="the variable that --key-env or --provider names",
    timeout="--timeout",
    concurrency="--concurrency",
    system="the plan's `system`",
    max_tokens="the plan's `max_tokens`",
    temperature="the plan's `temperature`",
    other="the plan's `{}`",
)


@dataclass(frozen=True)
class RunSettings:
    """Where a plan's prompts are sent, and how the replies are scored."""

    endpoints: Mapping[str, Endpoint] = field(default_factory=dict)
    """Providers of your own, by name. `default` serves the models that name none."""
    model: Annotated[str | None, option("The model, if the plan has no such factor.")] = None
    corpus: Annotated[Path | None, option("A text file or a folder to retrieve from.")] = None
    embedding_model: Annotated[str | None, option("The model for retrieval by embedding.")] = None
    passages: Annotated[int, option("How many passages to retrieve.")] = 3
    scorer: grading.Scorer | None = None
    judge: Annotated[str | None, option("A model that marks each metric from 0 to 10.")] = None
    metrics: Mapping[str, str] = field(default_factory=dict)
    """What each metric means. The judge marks them, and without one they are left empty for people."""
    concurrency: Annotated[int, option("Requests in flight.")] = 8
    timeout: Annotated[float, option("Seconds to wait for one answer.")] = TIMEOUT_SECONDS


@dataclass(frozen=True)
class RunSummary:
    """What came of running a plan."""

    runs: int
    failed: int
    """Runs with no whole reply, or whose marks could not be read. Their scores are empty."""
    usage: Usage
    """The requests and tokens of this call of `run_plan` alone."""
    shortfalls: Mapping[str, int] = field(default_factory=dict)
    """How many replies were the model's own failures, by kind. They are scored as they stand."""


def run_plan(
    plan: Path,
    out: Path,
    settings: RunSettings,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> RunSummary:
    """Ask and score every run of a plan, and write the table of replies to `out`.

    Answers are journalled beside `out`, so a second call asks only for what is missing. `report` is called
    with the number of runs that are done, and their total.
    """
    rows = prompts.read_plan(plan, settings.model)
    _check(rows, plan, out, settings)
    if isinstance(settings.scorer, grading.BuiltIn):
        settings = replace(settings, scorer=settings.scorer.for_plan(rows))
    earlier = {cell(row, "run"): row for row in read_rows(out)} if out.exists() else {}
    if strays := earlier.keys() - {cell(row, "run") for row in rows}:
        raise InputError(
            f"{out} holds runs that the plan lacks, such as {min(strays)!r}: choose another --out"
        )
    names = {_model(row, settings) for row in rows}
    names.update(filter(None, (settings.judge, settings.embedding_model)))
    results: dict[str, Row] = {}
    with closing(Journal(out.with_name(out.name + ".journal"))) as journal, ExitStack() as stack:
        models = Models(sorted(names), settings.endpoints, journal, settings.timeout, stack)
        contexts = _retrieve(rows, settings, models)
        pool = ThreadPoolExecutor(settings.concurrency)
        try:
            work = partial(_run_row, contexts=contexts, settings=settings, models=models, results=results)
            refused, shortfalls, unanswered = 0, Counter[str](), list[str]()
            submitted = {pool.submit(work, row): row for row in rows}
            for done, future in enumerate(as_completed(submitted), start=1):
                result = future.result()
                refused += "reply" not in result
                if refused == done == _REFUSALS_BEFORE_STOP:
                    raise ChatRefusedError(f"the first {done} runs were all refused: {result['error']}")
                if "reply" in result:
                    outcome: str = outcome_of(result["reply"], result["finish_reason"])
                    lacks_an_answer = _lacks_an_answer(settings.scorer, submitted[future] | result)
                    shortfalls["no_answer" if lacks_an_answer and outcome == "answered" else outcome] += 1
                    unanswered += [result["reply"]] if lacks_an_answer else []
                if len(unanswered) == done == _REFUSALS_BEFORE_STOP and not earlier:
                    raise _no_answers(unanswered)
                report(done, len(rows))
        except BaseException as error:
            if isinstance(error, ChatError) and (advice := advice_on(error, _FLAGS, has_answered=False)):
                error.add_note(f"{advice.words}.")
            error.add_note("The replies so far are saved. Run the same command again to go on.")
            raise
        finally:
            models.stop()
            pool.shutdown(cancel_futures=True)
            _write(out, rows, results, earlier, settings)
        failed = sum("error" in result for result in results.values())
        return RunSummary(
            len(rows), failed, models.usage, {n: shortfalls[n] for n in SHORTFALLS if shortfalls[n]}
        )


def _lacks_an_answer(scorer: grading.Scorer | None, row: Row) -> bool:
    return scorer.verdict(row) is None if isinstance(scorer, grading.BuiltIn) else not row["reply"].strip()


def _no_answers(replies: Sequence[str]) -> ScoringError:
    examples = "".join(f"\n  {reply[-150:]!r}" for reply in replies[:3])
    return ScoringError(
        f"the scorer finds no answer in any of the first {len(replies)} replies: check --scorer, the "
        "templates and `max_tokens`. If they are the models' real answers, go on, and they score 0. "
        f"They end like this:{examples}"
    )


def _model(row: Row, settings: RunSettings) -> str:
    return cell(row, "model").strip() or settings.model or ""


def _check(rows: Sequence[Row], plan: Path, out: Path, settings: RunSettings) -> None:
    methods = set(map(prompts.retrieval, rows))
    taken = [name for name in (*REPLY_COLUMNS, *settings.metrics) if name in rows[0]]
    taken += [name for name in settings.metrics if name in REPLY_COLUMNS]
    unused = prompts.unused_factors(rows)
    problems = {
        "--out must end in .csv, and differ from the plan": out.suffix.lower() != ".csv"
        or out.resolve() == plan.resolve(),
        f"the folder of {out} does not exist": not out.resolve().parent.is_dir(),
        f"the columns {taken} would stand twice in the replies: rename them": taken,
        f"the factors {unused} change no request: use each as a {{placeholder}} in the templates": unused,
        "the plan uses retrieval: give --corpus": methods != {"none"} and not settings.corpus,
        "retrieval by embedding needs --embedding-model": "embedding" in methods
        and not settings.embedding_model,
        "a judge needs at least one --metric": settings.judge and not settings.metrics,
        "--concurrency and --passages must be from 1 to 1,000": not (
            1 <= settings.concurrency <= 1_000 and 1 <= settings.passages <= 1_000
        ),
    }
    for problem, present in problems.items():
        if present:
            raise InputError(problem)


def _retrieve(rows: Sequence[Row], settings: RunSettings, models: Models) -> dict[tuple[str, str], list[str]]:
    """The passages for each method and query."""
    passages = retrieval.read_passages(settings.corpus) if settings.corpus else []
    contexts: dict[tuple[str, str], list[str]] = {}
    for method in sorted(set(map(prompts.retrieval, rows)) - {"none"}):
        queries = sorted({prompts.query(row) for row in rows if prompts.retrieval(row) == method})
        if method == "bm25":
            found = retrieval.by_words(passages, queries, settings.passages)
        else:
            embed = partial(models.embed, settings.embedding_model or "")
            found = retrieval.by_meaning(passages, queries, settings.passages, embed)
        contexts |= {(method, query): each for query, each in zip(queries, found, strict=True)}
    return contexts


def _run_row(
    row: Row,
    contexts: Mapping[tuple[str, str], list[str]],
    settings: RunSettings,
    models: Models,
    results: dict[str, Row],
) -> Row:
    run = cell(row, "run")
    messages = prompts.messages(row, contexts.get((prompts.retrieval(row), prompts.query(row))))
    result = {"input": messages[-1]["content"]}
    try:
        result |= models.complete(run, _model(row, settings), messages, prompts.parameters(row))
        # The reply reaches the table even if scoring then fails.
        results[run] = result
        answered = row | result
        if settings.scorer:
            result |= grading.apply_scorer(settings.scorer, answered)
        if settings.judge:
            result |= _judge(answered, settings.judge, settings.metrics, models)
    except ChatRefusedError as error:
        results[run] = result
        advice = advice_on(error, _FLAGS, has_answered=False)
        result["error"] = f"{error}. {advice.words}" if advice and advice.is_about_the_run else str(error)
    return result


def _judge(row: Row, judge: str, metrics: Mapping[str, str], models: Models) -> Row:
    messages = grading.judge_messages(row, metrics)
    for attempt in range(_JUDGE_ATTEMPTS):
        verdict = models.complete(f"{cell(row, 'run')} judged {attempt}", judge, messages, {})["reply"]
        if marks := grading.read_marks(verdict, metrics):
            return marks
    return {"error": f"the judge's marks cannot be read: {verdict[:200]}"}


def _same_reply(old: Row, new: Row) -> bool:
    """Whether the old row's scores still apply. Those that release 0.1.0 gave to empty replies do not."""
    scored_without_reply = "reply" not in new and old.get("finish_reason")
    same = all(old.get(name, "").split() == new.get(name, "").split() for name in ("input", "reply"))
    return same and not scored_without_reply


def _write(
    out: Path,
    rows: Sequence[Row],
    results: Mapping[str, Row],
    earlier: Mapping[str, Row],
    settings: RunSettings,
) -> None:
    """Write the table, keeping what people typed into it for as long as a run's reply stays the same."""
    table = []
    displaced = False
    for row in rows:
        old, new = earlier.get(cell(row, "run"), {}), results.get(cell(row, "run"))
        if new is None:
            table.append(old or row)
        elif _same_reply(old, new):
            table.append(old | row | {"error": ""} | new)
        else:
            displaced = displaced or bool(old.get("reply"))
            table.append(row | new)
    if displaced:
        # A new reply drops the marks that people gave the old one, so the old table is kept as a copy.
        copies = (out.with_name(f"{out.stem}.before-{number}.csv") for number in itertools.count(1))
        shutil.copyfile(out, next(copy for copy in copies if not copy.exists()))
    others = (name for row in (*table, *list(earlier.values())[:1]) for name in row)
    write_rows(out, list(dict.fromkeys([*rows[0], *REPLY_COLUMNS, *settings.metrics, *others])), table)
