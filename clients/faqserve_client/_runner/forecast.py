"""What a run should cost, by a formula that needs no waiting. `faqserve plan` replays real models instead."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple, Self

from faqserve_client._clients.blocking import Client
from faqserve_client._http.transport import segment
from faqserve_client._runner.banks import Settled, shares_of
from faqserve_client._scoring.spending import Meter, Usage
from faqserve_client._views.formatting import format_cost, format_runs
from faqserve_client.types import Json, Question

_MOST_VARIANCE = 0.25
_FEWEST_SCORES = 30
_CHARACTERS_IN_A_TOKEN = 4
_REPLY_TOKENS = 250
_JUDGES_TEMPLATE_TOKENS = 120


class _Stratum(NamedTuple):
    """Questions that weigh alike."""

    share: float
    size: int
    variance: float


@dataclass(frozen=True)
class Prospect:
    """What a bank says of one task before any question is asked."""

    strata: Sequence[_Stratum]
    span: float
    informed: bool
    sampled: bool
    prompt_length: float

    @classmethod
    def of(cls, client: Client, settled: Settled, sampled: bool, prompt_length: float | None) -> Self:
        """Read a task's prospect from its bank's questions, and from their typical scores if it has any."""
        bank, subset = settled.bank, set(settled.subset or ())
        listed = client.items(f"/v1/banks/{segment(bank['name'])}/questions", version=bank["version"])
        items = [item for item in listed if item["weight"] > 0 and (not subset or item["id"] in subset)]
        shares, (low, high) = shares_of(list(map(Question.from_dict, items)), settled.average), bank["scale"]
        informed, variances = bool(bank["models"] or bank["donor"]), defaultdict(list)
        for item in items:
            known = informed and item["typical_score"] is not None
            chance = (item["typical_score"] - low) / (high - low) if known else 0.5
            variances[shares[item["id"]]].append(chance * (1 - chance))
        strata = [
            _Stratum(share * len(alike), len(alike), fmean(alike)) for share, alike in variances.items()
        ]
        length = prompt_length or fmean(len(item["text"] or "") for item in items)
        return cls(strata, high - low, informed, sampled, length)

    @property
    def questions(self) -> int:
        """How many questions a full run asks."""
        return sum(stratum.size for stratum in self.strata)


def _scores_for(parts: Sequence[tuple[float, Prospect]], error: float, at_worst: bool) -> float:
    """Return the scores needed for this standard error of the tasks' mean, under Neyman allocation."""
    strata = [
        (
            weight * stratum.share * sqrt(_MOST_VARIANCE if at_worst else max(stratum.variance, 1e-4)),
            stratum.size,
            task,
        )
        for weight, task in parts
        for stratum in task.strata
    ]
    low, high = 1e-3, 1e15
    for _ in range(50):
        rate = sqrt(low * high)
        sizes = [rate * spread if task.sampled else min(rate * spread, size) for spread, size, task in strata]
        variance = sum(
            spread**2 * (1 / asked - (not task.sampled) / size)
            for asked, (spread, size, task) in zip(sizes, strata, strict=True)
        )
        low, high = (rate, high) if variance > error**2 else (low, rate)
    return max(sum(sizes), sum(min(_FEWEST_SCORES, task.questions) for _, task in parts))


def _needed(tasks: Mapping[str, Prospect], settings: Json, at_worst: bool) -> int:
    # Two models' answers are taken to be independent, given how hard a question is.
    reach = 2 * NormalDist().inv_cdf((1 + settings["level"]) / 2) * sqrt(2 if settings.get("baseline") else 1)
    spans, needs = {task.span for task in tasks.values()}, []
    if width := settings.get("width"):
        weights = [settings.get("tasks", {}).get(name, {}).get("weight", 1.0) for name in tasks]
        parts = [(weight / sum(weights), task) for weight, task in zip(weights, tasks.values(), strict=True)]
        needs.append(_scores_for(parts, width / (max(spans) if len(spans) == 1 else 1) / reach, at_worst))
    if width := settings.get("task_width"):
        needs.append(
            sum(_scores_for([(1, task)], width / task.span / reach, at_worst) for task in tasks.values())
        )
    return min(ceil(min(needs) - 1e-6), settings.get("budget") or 10**12)


def forecast(tasks: Mapping[str, Prospect], settings: Json, meters: Sequence[Meter]) -> list[str]:
    """Return lines that say what a session or a suite should cost. `meters` are those of one task."""
    whole = sum(task.questions for task in tasks.values())

    def amount(scores: int) -> str:
        each = " of each model" if settings.get("baseline") else ""
        return f"{scores:,} scores{each} ({format_runs(scores / whole)})"

    if not (settings.get("width") or settings.get("task_width")):
        scores = settings.get("budget") or whole
        scores = scores if any(task.sampled for task in tasks.values()) else min(scores, whole)
        return [f"forecast: at most {amount(scores)}", *_money(scores, tasks, meters)]
    scores, most = _needed(tasks, settings, False), _needed(tasks, settings, True)
    words = f"up to about {amount(most)}, as a random sample would take"
    if any(task.informed for task in tasks.values()):
        words = f"roughly {amount(scores)}" + f", or {most:,} if the history does not help" * (most > scores)
    return [f"forecast: {words}", *_money(scores, tasks, meters)]


def _money(scores: int, tasks: Mapping[str, Prospect], meters: Sequence[Meter]) -> list[str]:
    prices = [meter.price for meter in meters if meter.price is not None and meter.counts_tokens]
    if not prices:
        return []
    whole = sum(task.questions for task in tasks.values())
    length = sum(task.prompt_length * task.questions for task in tasks.values()) / whole
    usage = Usage(1, ceil(length / _CHARACTERS_IN_A_TOKEN), _REPLY_TOKENS)
    each, judges = sum(map(usage.cost_at, prices)), [meter.judge for meter in meters if meter.judge]
    for judge in judges:
        reading = usage.tokens + ceil(judge.rubric_length / _CHARACTERS_IN_A_TOKEN) + _JUDGES_TEMPLATE_TOKENS
        each += judge.replies * Usage(1, reading, _REPLY_TOKENS).cost_at(judge.price or (0, 0))
    ours, full = format_cost(scores * each), format_cost(whole * each)
    return [
        f"forecast: that costs about {ours}, and a full run {full}, if a prompt has {usage.input_tokens:,} "
        f"tokens and a reply {_REPLY_TOKENS}{', as does a verdict' * bool(judges)}"
    ]
