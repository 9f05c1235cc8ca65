"""The view of a suite."""

from collections.abc import Iterator, Mapping
from typing import Any

from faqserve.adaptive.sessions.results import Compared, Result
from faqserve.adaptive.studies.results import Overall
from faqserve.reports.views import parts, references
from faqserve.reports.views.bars import GATES, TONES, Bar, compared_with, outcome_of, reference_facts
from faqserve.reports.views.keys import chart_key
from faqserve.reports.views.session import (
    asked_in_words,
    gate_headline,
    metric_rows,
    pair_headline,
    quoted_cells,
)
from faqserve_client._views.formatting import counted, format_level, format_runs
from faqserve_client._views.model import Badge, Fact, Outcome, ResultView, Row, Table, code_span
from faqserve_client.formats.identity import facts_in

Json = Mapping[str, Any]


class SuiteWords:
    """Puts a suite into words. Only `view` reads every task, so the rest is quick enough for each turn."""

    def __init__(self, study: Json) -> None:
        """`study` is as the API gives it."""
        self._study, self._settings, self._result = study, study["settings"], study["result"]
        self._is_running = self._result["stop_reason"] is None
        self._overall = Overall(**self._result["overall"]) if self._result["overall"] else None
        self._scales = {member["name"]: member["scale"] for member in study["members"]}
        self._bar = Bar.overall(self._settings, self._result["scale"])
        self._compared = [Compared.from_dict(one) for one in self._result.get("comparisons", ())]

    def view(self, with_tables: bool = True) -> ResultView:
        """Return the whole view of the suite. Lists ask for it without its tables."""
        tasks = counted(len(self._scales), "task")
        scope = (
            "The intervals are about full runs on these banks. They do not cover other prompts or questions."
        )
        asks_again = any(one["draws"] for one in self._tasks_comparisons)
        return ResultView(
            title=parts.titled(self._study, f"{parts.models_in_words(self._settings)} on a suite of {tasks}"),
            outcome=self._outcome,
            badges=list(self._badges()),
            headline=self._headline(),
            detail=self._sentences(with_the_gate=False),
            next_step=self._next_step(),
            figures=list(self._figures()) if self._result["calls"] else [],
            facts=list(self._facts()),
            tables=[*self._differences(), self._table()] if with_tables else [],
            notes=[scope, *[references.ASKED_AGAIN] * asks_again, *parts.about_a_difference(self._settings)],
            key=chart_key(self._settings, self._result["scale"]),
        )

    def line(self) -> str:
        """Return one line for lists and for progress."""
        result = self._result
        pieces = [f"{counted(self._calls, 'call')}, {format_runs(result['share_of_full_run'])}"]
        if self._has_a_score:
            judged = "judged " * bool(parts.judges_of(self._settings))
            pieces.append(f"overall {judged}{parts.estimate_in_words(self._cells, self._interval_name)}")
        pieces += [badge.text.lower() for badge in self._badges() if badge.tone != "active"]
        return " | ".join([*pieces, *parts.spending_in_words(result)])

    def conclusion(self) -> str:
        """Say what can be concluded, and from which interval."""
        return self._sentences(with_the_gate=True)

    def _sentences(self, with_the_gate: bool) -> str:
        is_fixed = self._overall is not None and self._overall.interval == "fixed"
        looks = [parts.calls_of(one["labels"], self._settings) for one in self._result["earlier"]]
        gate = self._gate_sentences() if with_the_gate else ()
        differences = references.difference_sentences(self._compared, self._result["scale"], "overall ")
        sentences = [
            self._overall_sentence() + differences,
            *gate,
            *self._ending_sentences(),
            *self._first_runs(),
        ]
        return " ".join(sentences) + parts.extensions_in_words(looks, is_fixed)

    @property
    def _calls(self) -> int:
        return parts.calls_of(self._result["calls"], self._settings)

    @property
    def _has_a_score(self) -> bool:
        return self._overall is not None and self._overall.estimate is not None

    @property
    def _is_exact(self) -> bool:
        return self._overall is not None and self._overall.interval == "exact"

    @property
    def _cells(self) -> list[str]:
        if self._overall is None:
            return ["none", ""]
        threshold = compared_with(self._settings)
        return parts.estimate_cells(self._overall, self._is_exact, self._result["scale"], threshold)

    @property
    def _interval_name(self) -> str:
        return parts.interval_name(self._result["level"], self._overall.interval if self._overall else "")

    @property
    def _subject(self) -> str:
        expected = any(task["sampled"] for task in self._settings["tasks"].values())
        return f"{'expected ' * expected}overall {parts.subject_of(self._settings, False)}"

    @property
    def _outcome(self) -> Outcome | None:
        """The gate's outcome, or `incomplete` if a task was withdrawn and no other fails the gate."""
        gate: Outcome | None = self._result["gate"]
        return "incomplete" if self._result["failed"] and gate != "fail" else gate

    @property
    def _has_task_bars(self) -> bool:
        return self._result["gate"] is not None and self._bar is None and not self._gates_the_sum

    @property
    def _shows_bars(self) -> bool:
        return any(task["threshold"] is not None for task in self._settings["tasks"].values())

    @property
    def _gates_the_sum(self) -> bool:
        return any(one.gate for one in self._compared)

    @property
    def _tasks_comparisons(self) -> list[Json]:
        return [one for task in self._result["tasks"].values() for one in task.get("comparisons", ())]

    def _first_runs(self) -> Iterator[str]:
        """Say which tasks of a series have no reference, and how the series stands."""
        if not self._settings.get("series"):
            return
        new = [name for name, task in self._result["tasks"].items() if not task.get("comparisons")]
        if len(new) == len(self._scales) and self._is_running:
            yield "There is no reference yet, so this run makes one, and has no verdict."
        elif len(new) == len(self._scales):
            is_whole = not self._result["failed"] and self._result["stop_reason"] != "stopped"
            yield references.first_run_in_words(is_whole)
        elif new:
            verb = "is" if self._is_running else "was"
            yield f"There {verb} no reference for {parts.names(new)}, so the gate leaves that out."
        tasks, results, _ = zip(*map(self._task, self._scales), strict=True)
        if words := references.place_in_series(results, [one["series_size"] for one in tasks], self._outcome):
            yield words.strip()

    def _differences(self) -> Iterator[Table]:
        if self._tasks_comparisons:
            yield references.task_table({name: self._task(name)[:2] for name in self._scales})

    @property
    def _is_weighted(self) -> bool:
        return len({task["weight"] for task in self._settings["tasks"].values()}) > 1

    def _task(self, name: str) -> tuple[Json, Result, Bar | None]:
        """Return a task's settings in a session's form, its result and its bar."""
        settings = self._settings["tasks"][name] | {"baseline": self._settings["baseline"]}
        settings["scale"] = self._scales[name]
        return settings, Result.from_dict(self._result["tasks"][name]), Bar.of(settings, settings["scale"])

    def _tasks_that(self, outcome: str) -> list[str]:
        return [name for name in self._scales if outcome_of(*self._task(name)[:2]) == outcome]

    def _badges(self) -> Iterator[Badge]:
        result, gate = self._result, self._result["gate"]
        reason, failed = result["stop_reason"], result["failed"]
        ended_on_verdicts = any(task["stop_reason"] == "decided" for task in result["tasks"].values())
        if reason == "width" and ended_on_verdicts and self._settings["task_width"]:
            yield Badge("Width or verdict reached")
        # These endings are not true of a task that was withdrawn.
        elif not (failed and reason in ("exhausted", "width")):
            yield from parts.ending_badges(reason)
        if gate is not None and not (gate == "undecided" and self._is_running):
            yield Badge(GATES[gate], TONES[gate])
        if failed:
            yield Badge(f"{counted(len(failed), 'task')} withdrawn", "bad")

    def _headline(self) -> str:
        result, gate = self._result, self._result["gate"]
        if self._has_task_bars and gate == "fail":
            return f"The model fails on {parts.names(self._tasks_that('fail'))}."
        if result["failed"]:
            return f"The suite is incomplete: {parts.names(result['failed'])} could not be run."
        if not self._has_a_score:
            return f"There is no overall score{' until every task has one' if self._is_running else ''}."
        if self._bar is not None:
            return gate_headline(gate, self._is_running, f"the {self._subject}", result["verdict"], self._bar)
        if self._gates_the_sum:
            return references.margin_headline(self._compared, gate, self._is_running, " overall")
        if gate == "pass" and self._tasks_comparisons:
            worse = f"more than {self._settings['margin']:g} worse than the reference"
            return f"The model passes: on no task is it {worse}."
        if gate == "pass":
            return "The model passes: every task clears its bar."
        if gate is not None and self._is_running:
            return "It is too early to pass or fail the model."
        if gate is not None:
            undecided = parts.names(self._tasks_that("undecided"))
            return f"The model neither passes nor fails: there is no verdict on {undecided}."
        if self._settings["baseline"]:
            return pair_headline(self._settings, result["verdict"], self._is_running, self._is_exact)
        estimate = f"{'about ' * (not self._is_exact)}{self._cells[0]}"
        return f"The {self._subject} is {estimate}{', and may still move' * self._is_running}."

    def _overall_sentence(self) -> str:
        if self._overall is None:
            return f"There is no overall score, because {parts.names(self._result['failed'])} failed."
        if not self._has_a_score:
            return f"A task has no score{' yet' * self._is_running}, so there is no overall one."
        estimate, ends = self._cells
        if self._is_exact:
            return f"Every question was asked: the {self._subject} is exactly {estimate}."
        claim = f"the {self._subject} lies between {ends.replace(' to ', ' and ')}"
        confidence = f"{format_level(self._result['level'])} confidence"
        if self._is_running:
            return f"So far {claim}, with {confidence}."
        looked = " This anytime interval allows for when the run stopped." * (
            self._overall.interval == "anytime"
        )
        return f"With {confidence}, {claim}.{looked}"

    def _gate_sentences(self) -> Iterator[str]:
        gate, verdict, yet = self._result["gate"], self._result["verdict"], " yet" * self._is_running
        if gate is None:
            yield from [f"So {pair_headline(self._settings, verdict, False, False)}"] if verdict else []
        elif self._bar is not None and gate == "undecided":
            yield f"There is no verdict against {self._bar.value}{yet}."
        elif self._bar is not None:
            yield f"It is {verdict or 'equal to'} {self._bar.value}, so the gate {GATES[gate].lower()}."
        elif self._gates_the_sum:
            yield self._headline()
        elif gate == "pass":
            yield "The gate passes: every task clears its bar."
        elif gate == "fail":
            yield f"The gate fails on {parts.names(self._tasks_that('fail'))}."
        elif self._is_running:
            yield "The gate has no verdict yet."
        else:
            yield f"The gate has no verdict on {parts.names(self._tasks_that('undecided'))}."

    def _ending_sentences(self) -> Iterator[str]:
        tasks = self._result["tasks"].values()
        if self._is_running:
            return
        if self._result["stop_reason"] == "waves":
            yield f"The {counted(self._settings['waves'], 'wave')} ran out before any stop rule was met."
        if self._overall and (missing := sum(task.get("missing", 0) for task in tasks)):
            yield f"The interval allows for {counted(missing, 'score')} that did not come."
        helped = [task["history_helped"] for task in tasks if task.get("credit")]
        if helped and None not in helped:
            yield f"Public history helped on {helped.count(True)} of the {counted(len(helped), 'task')}."

    def _next_step(self) -> str | None:
        id, result, outcome = self._study["id"], self._result, self._outcome
        if self._is_running:
            has_begun = result["labels"] > (result["earlier"][-1]["labels"] if result["earlier"] else 0)
            return (
                None
                if has_begun
                else f"Connect a harness, by giving its runner {code_span(f'--study {id}')}."
            )
        if outcome == "incomplete":
            return f"Mend what failed, and extend it ({code_span(f'--extend {id}')}). Its scores are kept."
        if outcome == "fail":
            is_compared = self._settings["baseline"] or self._references
            command = (
                f"faqserve flips {id}" if is_compared else f"faqserve study export {id} --part questions"
            )
            return f"See {'what changed' if is_compared else 'the questions'}, with {code_span(command)}."
        if outcome == "undecided" and result["stop_reason"] == "reference":
            return references.how_to_get_a_verdict(self._settings["series"])
        if outcome is None and self._settings.get("series") and result["stop_reason"] != "stopped":
            return "Give the same command for the next model, to compare it with this one."
        width = "--task-width" if self._settings["task_width"] else "--width"
        reason = result["stop_reason"]
        extend = None if reason == "exhausted" else parts.how_to_extend(id, reason, width)
        if outcome == "undecided":
            has_margin = bool(self._references) or self._settings.get("margin") is not None
            # With every question asked, only the noise of a bar can leave a gate undecided.
            return parts.how_to_decide(extend, has_margin, has_noisy_bar=True)
        return (
            None if outcome == "pass" or not extend else f"Quote the intervals. For narrower ones, {extend}."
        )

    @property
    def _references(self) -> list[str]:
        compared = [one["name"] for one in self._tasks_comparisons if one["role"] == "reference"]
        named = (task["reference"] for task in self._settings["tasks"].values())
        return list(dict.fromkeys(compared or filter(None, named)))

    def _figures(self) -> Iterator[Fact]:
        result = self._result
        if self._has_a_score:
            estimate, ends = self._cells
            mean = f"the tasks' {'weighted ' * self._is_weighted}mean"
            scale = (
                ""
                if list(result["scale"]) == [0, 1]
                else ", on a scale of {:g} to {:g}".format(*result["scale"])
            )
            yield Fact(self._subject.capitalize(), estimate, mean + scale)
            yield Fact(self._interval_name, ends, "every question was asked" * self._is_exact, minor=True)
        yield from references.difference_figures(self._compared, result["scale"], result["level"])
        whole = f"which takes {parts.calls_of(result['questions'], self._settings):,}"
        yield Fact("Calls", f"{self._calls:,}", f"{format_runs(result['share_of_full_run'])}, {whole}")
        yield from parts.spending_figures(result, self._settings)

    def _facts(self) -> Iterator[Fact]:
        if self._bar is not None:
            yield self._bar.fact()
        elif self._has_task_bars:
            needed = "be within the margin" if self._tasks_comparisons else "clear its own bar"
            yield Fact("Needed to pass", f"every task must {needed}")
        yield from reference_facts(self._references, self._settings.get("margin"))
        if firsts := [one["name"] for one in self._tasks_comparisons if one["role"] == "first"]:
            drift = self._settings["max_drift"]
            note = "" if drift is None else f"with a margin of {drift:g}"
            yield Fact("First run", parts.names(dict.fromkeys(firsts)), note)
        yield from parts.judge_facts(self._settings)
        for credit in dict.fromkeys(
            filter(None, (task.get("credit") for task in self._result["tasks"].values()))
        ):
            yield Fact("Public history", code_span(credit))
        for earlier in self._result["earlier"]:
            figures = Overall(*(earlier[name] for name in ("estimate", "low", "high", "interval", "labels")))
            ends = parts.estimate_cells(figures, False, self._result["scale"])[1] or "no overall score"
            calls = counted(parts.calls_of(figures.labels, self._settings), "call")
            yield Fact("Before an extension", ends, f"at {calls}")
        yield Fact("Study", code_span(self._study["id"]))

    def _table(self) -> Table:
        """Return the table of tasks, with those that keep the gate from passing first."""
        level, tasks = format_level(self._result["level"]), self._settings["tasks"].values()
        header = ["Task", "Metric", parts.subject_of(self._settings, False).capitalize(), "Interval", "Asked"]
        header += ["Weight"] * self._is_weighted + ["Needed to pass", "Gate"] * self._shows_bars
        blocks = [list(self._rows(name, len(header))) for name in self._scales]
        blocks.sort(key=lambda rows: (rows[0].tone != "bad", rows[0].tone != "warn"))
        notes = [
            f"{code_span(name)} failed: {code_span(why)}" for name, why in self._result["failed"].items()
        ]
        if self._has_task_bars or self._tasks_comparisons or self._settings.get("series"):
            notes.append(
                f"The error rate is split across the tasks, so their intervals hold together at {level}."
            )
        elif not self._is_exact:
            notes.append(f"Each {level} interval holds by itself, so among many tasks a few will miss.")
        if len(set(map(tuple, self._scales.values()))) > 1:
            notes.append("The tasks' scales differ, so the overall score puts each on 0 to 1.")
        if len({task["lower_is_better"] for task in tasks}) > 1:
            notes.append(parts.TURNED_ROUND)
        return Table("tasks", "By task", header, [row for rows in blocks for row in rows], notes)

    def _rows(self, name: str, columns: int) -> Iterator[Row]:
        """Yield the task's row, and then a row without a name for each further metric."""
        settings, result, bar = self._task(name)
        metric, has_failed = facts_in(settings["tags"]).get("metric"), name in self._result["failed"]
        about = [metric and code_span(metric), "expected" * settings["sampled"]]
        about.append("lower is better" * settings["lower_is_better"])
        if len(set(map(tuple, self._scales.values()))) > 1:
            about.append("from {:g} to {:g}".format(*settings["scale"]))
        cells = [code_span(name), ", ".join(filter(None, about))]
        cells += ["failed", ""] if has_failed else quoted_cells(settings, result)
        cells.append(asked_in_words(result.scored, result.questions, result))
        cells += [f"{settings['weight']:g}"] * self._is_weighted
        outcome = outcome_of(settings, result)
        if self._shows_bars:
            cells += [str(bar), GATES[outcome]] if bar and outcome else ["", ""]
        is_open = outcome == "undecided" and self._is_running
        yield Row(name, cells, "bad" if has_failed else "plain" if is_open else TONES[outcome])
        for further in () if has_failed else metric_rows(settings, settings["scale"], result):
            yield Row(None, ["", *further, *[""] * (columns - 4)])
