"""The view of a race."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from faqserve.adaptive.studies.results import Standing
from faqserve.reports.views import parts
from faqserve_client._views.formatting import counted, format_level, format_runs
from faqserve_client._views.model import Badge, Fact, ResultView, Row, Table, Tone, code_span

Json = Mapping[str, Any]
_TONES: Mapping[str, Tone] = {"best": "good", "likeliest best": "active"}
OVERLAP = (
    "Each interval is the model's own, and they may overlap even when there is a winner: a race compares "
    "answers to the same questions, which tells models apart much sooner."
)


def equals_of(result: Json, lower_is_better: bool) -> list[str]:
    """Return the rivals whose estimate, from at least as many questions, is as good as the leader's."""
    if result["best"] is None or result["decided"]:
        return []
    leader, sign = result["models"][result["best"]], -1 if lower_is_better else 1
    rivals = {name: result["models"][name] for name in result["contenders"] if name != result["best"]}
    return [
        name
        for name, rival in rivals.items()
        if rival["labels"] >= leader["labels"] > 0
        and (
            sign * (rival["estimate"] - leader["estimate"]) > 0
            or math.isclose(rival["estimate"], leader["estimate"])
        )
    ]


def standings(result: Json, lower_is_better: bool = False) -> dict[str, str]:
    """Return each model's standing by its name: the leader first, then its rivals, then the last out."""
    models, sign = result["models"], 1 if lower_is_better else -1
    best = None if equals_of(result, lower_is_better) else result["best"]

    def rank(name: str) -> tuple[bool, bool, int, float]:
        is_out = name not in result["contenders"]
        lasted = models[name]["labels"] if is_out else 0
        return name != best, is_out, -lasted, sign * (models[name]["estimate"] or 0)

    leader = {best: "best" if result["decided"] else "likeliest best"}
    ranked = sorted(models, key=rank)
    return {name: leader.get(name, "contender" if name in result["contenders"] else "out") for name in ranked}


class RaceWords:
    """Puts a race into words."""

    def __init__(self, study: Json) -> None:
        """`study` is as the API gives it."""
        self._study, self._settings, self._result = study, study["settings"], study["result"]
        self._is_running = self._result["stop_reason"] is None
        self._best = self._result["best"] and code_span(self._result["best"])
        self._equals = equals_of(self._result, self._settings["lower_is_better"])

    def view(self, with_tables: bool = True) -> ResultView:
        """Return the whole view of the race. Lists ask for it without its tables."""
        result = self._result
        return ResultView(
            title=parts.titled(
                self._study, f"A race of {len(result['models']):,} on {code_span(self._settings['bank'])}"
            ),
            outcome="decided" if result["decided"] else "undecided",
            badges=self._badges(),
            headline=self._headline(),
            detail=self.conclusion(),
            next_step=self._next_step(),
            figures=list(self._figures()) if result["calls"] else [],
            facts=list(self._facts()),
            tables=[self._table()] if with_tables else [],
            notes=[],
        )

    def line(self) -> str:
        """Return one line for lists and for progress."""
        result = self._result
        standing = f"best: {self._best}" if result["decided"] else f"{self._still_in} still in the race"
        endings = [badge.text.lower() for badge in parts.ending_badges(result["stop_reason"])]
        pieces = [f"{counted(result['calls'], 'call')}, {self._share}", standing]
        return " | ".join([*pieces, *([] if self._is_running else endings), *parts.spending_in_words(result)])

    def conclusion(self) -> str:
        """Say what can be concluded, and at which level."""
        looks = [earlier["calls"] for earlier in self._result["earlier"]]
        return self._finding() + parts.extensions_in_words(looks)

    @property
    def _still_in(self) -> str:
        return f"{len(self._result['contenders']):,} of {len(self._result['models']):,}"

    @property
    def _share(self) -> str:
        return f"{format_runs(self._result['share_of_full_run'])} of every model"

    def _badges(self) -> list[Badge]:
        verdict = Badge("Decided", "good") if self._result["decided"] else Badge("Undecided", "warn")
        return [*parts.ending_badges(self._result["stop_reason"]), *([] if self._is_running else [verdict])]

    def _headline(self) -> str:
        if self._result["decided"]:
            return f"Choose {self._best}."
        if not self._is_running:
            return "There is no winner."
        if self._best is None:
            return "Every model must answer a first round before one leads."
        if self._equals:
            return "No model has a clear lead yet."
        return f"{self._best} leads, but it is too early to choose."

    def _finding(self) -> str:
        result, tolerance = self._result, self._result["tolerance"]
        if self._best is None:
            return f"The first round {'is' if self._is_running else 'was'} not completed, so no model leads."
        if result["decided"]:
            within = f", or within {tolerance:g} of it" if tolerance else ""
            confidence, field = format_level(result["level"]), len(result["models"])
            best = "the judge's best" if parts.judges_of(self._settings) else "the best"
            return f"With {confidence} confidence, {self._best} is {best} of the {field:,}{within}."
        ranked = standings(result, self._settings["lower_is_better"])
        rivals = [name for name, standing in ranked.items() if standing != "out" and name != result["best"]]
        leader, sign = result["models"][result["best"]], -1 if self._settings["lower_is_better"] else 1
        ahead = [
            name
            for name in rivals
            if 0 < (rival := result["models"][name])["labels"] < leader["labels"]
            and sign * (rival["estimate"] - leader["estimate"]) > 0
        ]
        is_level = all(
            math.isclose(result["models"][name]["estimate"], leader["estimate"]) for name in self._equals
        )
        place = "is level with" if is_level else "has no clear lead over"
        place = f"{place} {parts.names(self._equals)}" if self._equals else "leads"
        return (
            f"{'So far' if self._is_running else 'The race ended undecided:'} {self._best} {place}. "
            f"{counted(len(rivals), 'other')} may still beat it by more than "
            f"{tolerance:g}: {parts.names(rivals)}."
        ) + (f" The estimate is better for {parts.names(ahead)}, but from fewer questions." if ahead else "")

    def _next_step(self) -> str | None:
        id, result = self._study["id"], self._result
        if self._is_running:
            has_begun = result["calls"] > (result["earlier"][-1]["calls"] if result["earlier"] else 0)
            return (
                None
                if has_begun
                else f"Connect a harness, by giving its runner {code_span(f'--study {id}')}."
            )
        if result["decided"]:
            return None
        extend = parts.how_to_extend(id, result["stop_reason"], "--tolerance")
        if self._equals:
            field = parts.names([result["best"], *self._equals])
            return f"To decide, {extend}. If you must choose now, the scores do not say which of {field}."
        return f"To decide, {extend}." + f" If you must choose now, take {self._best}." * bool(self._best)

    def _figures(self) -> Iterator[Fact]:
        result = self._result
        yield Fact("Still in", self._still_in)
        yield Fact("Tolerance", f"{result['tolerance']:g}", "a smaller gap counts as a tie")
        yield Fact("Calls", f"{result['calls']:,}", f"{self._share}, which takes {result['questions']:,}")
        yield from parts.spending_figures(result, self._settings)

    def _facts(self) -> Iterator[Fact]:
        if self._settings["lower_is_better"]:
            yield Fact("Better is", "lower")
        yield from parts.judge_facts(self._settings)
        if credit := self._result.get("credit"):
            yield Fact("Public history", code_span(credit))
        for earlier in self._result["earlier"]:
            leader = code_span(earlier["best"]) if earlier["best"] else "nobody"
            calls = f"at {counted(earlier['calls'], 'call')}"
            yield Fact("Before an extension", f"{leader} {'won' if earlier['decided'] else 'led'}", calls)
        yield Fact("Study", code_span(self._study["id"]))

    def _table(self) -> Table:
        result, scale, rows = self._result, self._study["members"][0]["scale"], []
        for name, standing in standings(result, self._settings["lower_is_better"]).items():
            model = Standing(**result["models"][name])
            cells = [code_span(name), *parts.estimate_cells(model, model.low == model.high, scale)]
            rows.append(Row(name, [*cells, f"{model.labels:,}", standing], _TONES.get(standing, "plain")))
        subject = parts.subject_of(self._settings, self._settings["sampled"]).capitalize()
        header = ["Model", subject, parts.interval_name(result["level"], "anytime"), "Asked", "Standing"]
        out = "A model is out once it is shown not to beat the leader by more than the tolerance"
        out += ", and comes back if the lead changes." if self._is_running else "."
        return Table("models", "Standings", header, rows, [OVERLAP, out])
