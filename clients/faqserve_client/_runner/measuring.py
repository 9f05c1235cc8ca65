"""One task on its bank: what its session is told, in a run of its own and in a study alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from faqserve_client._clients.blocking import Client
from faqserve_client._replies import kept as replies
from faqserve_client._runner.banks import Benchmark, Settled, checked_scale, settle_bank, usual_average
from faqserve_client._runner.gate import on_shared_questions
from faqserve_client._runner.history import History
from faqserve_client._runner.options import RunOptions
from faqserve_client._scoring.batches import Scoring, on_scale
from faqserve_client._scoring.failures import MOST_IN_A_ROW, PROBES
from faqserve_client._scoring.spending import Meter
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import BASELINE_TAG, digest, facts_in, judge_of, tags_of
from faqserve_client.types import CAPS, Json, Question

PRICE_FLAGS = ("--price IN OUT", "--baseline-price IN OUT")
_SUBSET_TAG = "subset:"


def declared_metrics(benchmark: Benchmark, scale: Sequence[float], options: RunOptions, paired: bool) -> Json:
    """Return the session's setting `metrics`, for the task's further metrics. `scale` is the bank's."""
    declared: Json = {}
    for name, metric in benchmark.further.items():
        its_scale = options.scales.get(name, (0.0, 1.0) if metric.unasked else None)
        if metric.denominators is not None:
            if paired:
                raise InputError(f"{name!r} is a ratio, which a paired run takes only as its first metric")
            declared[name] = {"most": max(metric.denominators.values())}
        elif metric.example_score is not None and on_scale(metric.example_score, its_scale or scale) is None:
            raise InputError(
                f"{name!r} gives scores such as {metric.example_score:g}, "
                f"outside {list(its_scale or scale)}. Give its range with --scale-of {name}=LOW,HIGH"
            )
        else:
            declared[name] = {"scale": list(its_scale)} if its_scale else {}
    return declared


@dataclass(frozen=True)
class Measure:
    """One task as it is to be measured: its benchmark, its checked bank and its further metrics."""

    benchmark: Benchmark
    settled: Settled
    metrics: Json
    options: RunOptions

    @classmethod
    def of(
        cls,
        client: Client,
        name: str,
        bank: Json | None,
        benchmark: Benchmark,
        options: RunOptions,
        paired: bool,
        began: Json | None,
        history: History,
    ) -> Self:
        """Check the task against its bank, which is made if it is missing. `began` is a resumed session."""
        fixed = began["average"] if began else None
        if began is not None or options.known:
            # Known scores come without further metrics, so those that nobody asked for are left out.
            kept = (began and began["metrics"]) or ()
            further = {
                name: metric
                for name, metric in benchmark.further.items()
                if name in kept or not metric.unasked
            }
            benchmark = replace(benchmark, further=further)
        metrics = declared_metrics(benchmark, checked_scale(name, bank, benchmark, options), options, paired)
        settled = settle_bank(client, name, bank, benchmark, options, fixed, history.make)
        if options.shared and options.not_worse_than is not None:
            settled = on_shared_questions(client, settled, options.not_worse_than)
        return cls(benchmark, settled, metrics, options)

    @classmethod
    def of_a_new_bank(cls, name: str, benchmark: Benchmark, options: RunOptions, paired: bool) -> Self:
        """Check the task as `of` does, but make nothing. The bank then has only a name and a scale."""
        scale = checked_scale(name, None, benchmark, options)
        settled = Settled({"name": name, "scale": scale}, usual_average(benchmark, options))
        return cls(benchmark, settled, declared_metrics(benchmark, scale, options, paired), options)

    def with_history(self, history: History) -> Self:
        """Return a copy whose bank has borrowed any history, and is fitted.

        Call it once nothing more can be refused, since it may change the bank.
        """
        return replace(self, settled=history.borrow_for(self.settled, self.benchmark))

    @property
    def subset_tags(self) -> list[str]:
        """A tag with a digest of any subset, since the server shows only a subset's size."""
        return [f"{_SUBSET_TAG}{digest(sorted(self.settled.subset))}"] if self.settled.subset else []

    @property
    def tags(self) -> list[str]:
        """The tags by which the session records how its scores are made, and on which questions."""
        baseline = [BASELINE_TAG + tag for tag in tags_of(self.benchmark.baseline_settings)]
        return [*tags_of(self.benchmark.settings), *baseline, *self.subset_tags]

    @property
    def settings(self) -> Json:
        """The session's settings that follow from the task and its bank."""
        return {
            "bank_version": self.settled.bank.get("version"),
            "average": self.settled.average,
            "subset": self.settled.subset,
            "metrics": self.metrics or None,
        }

    def check_same(self, what: str, session: Json, tags: Sequence[str] | None = None) -> None:
        """Refuse to resume a session that began with other settings, questions or metrics.

        `what` names the run in the error. `tags` are the run's, if they are not its benchmark's.
        """
        began, now = facts_in(session["tags"]), facts_in(self.tags if tags is None else tags)
        subset = [tag for tag in session["tags"] if tag.startswith(_SUBSET_TAG)]
        metrics = began.get("metric"), now.get("metric")
        if metrics[0] not in (None, metrics[1]) and any(map(judge_of, metrics)):
            raise InputError(
                f"{what} began with other settings: its score is {metrics[0]!r}, not {metrics[1]!r}. "
                "Resume it with the same judge, rubric and scale"
            )
        if "settings" in began and (began.items() - now.items() or subset != self.subset_tags):
            raise InputError(f"{what} began with other settings: resume it with the same command")
        if (recorded := sorted(session["metrics"] or ())) != sorted(self.metrics):
            raise InputError(f"{what} has the further metrics {recorded}, not {sorted(self.metrics)}")

    def adapted(self, scoring: Scoring) -> Scoring:
        """Fit a harness's scoring to the session, and translate the bank's question ids to the task's."""
        bank_ids = {task_id: stored for stored, task_id in self.settled.task_ids.items()}
        denominators = {
            name: {bank_ids.get(id, id): count for id, count in metric.denominators.items()}
            for name, metric in self.benchmark.further.items()
            if metric.denominators is not None
        }
        # The bank's first questions may be another subtask's.
        spares = [Question(id) for id in (self.settled.subset or ())[: MOST_IN_A_ROW + PROBES]]
        functions = [partial(self._by_task_ids, function) for function in scoring.functions]
        scoring = replace(scoring, send_outputs=self.options.send_outputs, keep_reply=replies.keep)
        return replace(scoring, functions=functions, denominators=denominators, spares=spares)

    def _by_task_ids(self, function: Callable[[Any], Any], asked: Question | list[Question]) -> Any:
        def renamed(question: Question) -> Question:
            return replace(question, id=self.settled.task_ids.get(question.id, question.id))

        return function(renamed(asked) if isinstance(asked, Question) else list(map(renamed, asked)))


def check_caps(settings: Mapping[str, Any], meters: Sequence[Meter]) -> None:
    """Refuse a cap that cannot be kept, because a model reports no tokens or has no price."""
    for cap in (cap for cap in CAPS.values() if settings.get(cap) is not None):
        flag = f"--{cap.replace('_', '-')}"
        for meter, price in zip(meters, PRICE_FLAGS, strict=False):
            if meter.stated_bound is not None:
                continue
            if not meter.counts_tokens:
                raise InputError(f"{flag} cannot be kept: this kind of model reports no tokens")
            if cap == "max_cost" and not meter.priced:
                raise InputError(f"{flag} needs the price of a million tokens: give {price}")


def check_all_priced(meters: Mapping[str, Meter], so_far: Iterable[Json]) -> None:
    """Refuse a run in which only some calls have a price, since its cost would pass for the whole.

    Args:
        meters: By the setting that gives each one's price.
        so_far: The results of the sessions that go on.
    """
    billed = {setting: meter.priced for setting, meter in meters.items() if meter.counts_tokens}
    earlier = {result["cost"] is not None for result in so_far if result["tokens"]}
    lacking = [setting for setting, is_priced in billed.items() if not is_priced]
    if lacking and (any(billed.values()) or True in earlier):
        others = "the run's other calls" if any(billed.values()) else "the run's earlier calls"
        raise InputError(
            f"{others} have a price, and its cost would leave some out: give {lacking[0]}, or 0 0 if free"
        )
    if any(billed.values()) and earlier == {False}:
        raise InputError(
            "the run began without a price, so its cost would leave out the earlier calls: "
            "leave out --price, and limit it with --max-tokens-total"
        )


def call_bounds(settings: Mapping[str, Any], meters: Sequence[Meter]) -> Json:
    """Return the settings that tell a capped session the most that one call can take, if that is known."""
    known = [bound for meter in meters if (bound := meter.bound) is not None]
    if not known or len(known) < len(meters):
        return {}
    bounds = {
        ("max_tokens_total", "max_call_tokens"): max(most.tokens or 0 for most in known),
        ("max_cost", "max_call_cost"): max(most.cost or 0 for most in known),
    }
    capped = {(cap, name): most for (cap, name), most in bounds.items() if most > 0 and settings.get(cap)}
    for (cap, _), most in capped.items():
        if most > settings[cap]:
            raise InputError(
                f"--{cap.replace('_', '-')} {settings[cap]:g} has no room for one question, which may take "
                f"{most:.4g}. Raise it, or lower the limit on a reply's tokens"
            )
    return {name: most for (_, name), most in capped.items()}
