"""The release gate: what the bar is, and whether its reference can be compared with."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from faqserve_client._clients.blocking import Client
from faqserve_client._http.transport import segment
from faqserve_client._runner.banks import Benchmark, Settled, bank_name_for, bank_questions
from faqserve_client._runner.options import GateOptions
from faqserve_client._runner.same_model import Scorer
from faqserve_client._views.messages import note, warn
from faqserve_client.errors import InputError, NotFoundError
from faqserve_client.formats.identity import (
    CONDITIONS,
    MOST_MISSING,
    differences,
    digests,
    says_lower_is_better,
)
from faqserve_client.types import Json

BORROWED_ROWS = (
    "Borrowed rows only steer, and are never a gate's reference, since they were scored in another way. "
    "Run that model here on every question with --add-to-history, or run both models paired"
)

# A threshold must lie strictly inside the scale. This is less than the server's allowance for a tie.
_INSIDE = 1e-14
_KEPT_BY_NAME = ("temperature", "reasoning_effort", "reasoning_tokens", "max_tokens")


@dataclass(frozen=True)
class Bar:
    """The threshold that a score must reach to pass a gate or, with `at_most`, stay under."""

    threshold: float
    at_most: bool
    """Whether lower is better, so that scores under the bar pass."""
    error: float = 0.0
    """The threshold's standard error, where it comes from a reference that was sampled."""


def bar_of(session: Json) -> Bar | None:
    """Return the bar that a session has recorded, if any."""
    is_lower_better = says_lower_is_better(session["tags"])
    return None if session["threshold"] is None else Bar(session["threshold"], is_lower_better)


def earlier_run(client: Client, bank: Json, options: GateOptions) -> str | None:
    """Return the reference as the server knows it, if it is a run that may have asked only part of the bank.

    The server then sets the bar. None stands for a row of the history that has a score of its own.
    """
    if (name := options.not_worse_than) is None or options.is_a_series:
        return name
    rows = client.items(f"/v1/banks/{segment(bank['name'])}/rows", version=bank["version"], model=name)
    if (row := next((row for row in rows if row["name"] == name), None)) is not None:
        stands = row["exact"] or _was_full(row) or (row["sampled"] and row["noise"]) or options.shared
        return None if stands else row["info"].get("session")
    runs = {"bank": bank["name"], "status": "finished", "groups": False}
    for wanted in ({"model": name}, {"study": name}):
        if next(iter(client.items("/v1/sessions", **runs, **wanted)), None):
            return name
    with suppress(NotFoundError):
        return client.session(name).id if name.isalnum() else None
    return None


def check_series_goes_on(client: Client, bank: str, task: str | None, in_use: Collection[str]) -> None:
    """Refuse to start a series unasked because changed questions have led to a bank of another name.

    The run would have no verdict, and so would pass. `in_use` are the banks of all the run's tasks.
    """

    def has_a_reference(name: str) -> bool:
        with suppress(NotFoundError):
            series = client.request("GET", f"/v1/banks/{segment(name)}/series", params={"limit": 1})
            return series["last_pass"] is not None
        return False

    stem, _, ending = bank.rpartition(".")
    is_derived = re.fullmatch("[0-9a-f]{8}", ending) or (task and ending == bank_name_for(task))
    if not (stem and is_derived) or has_a_reference(bank):
        return
    for other in client.items("/v1/banks", search=stem):
        is_related = stem in (other["name"], other["name"].rpartition(".")[0]) and other["name"] not in in_use
        if is_related and has_a_reference(other["name"]):
            raise InputError(
                f"no verdict is possible: the questions have changed since the last run that passed, which "
                f"had the {other['questions']:,} of bank {other['name']!r}. Use those, or give --new-series"
            )


def margin_settings(options: GateOptions) -> Json:
    """Return the settings with which the server gates a session or a suite against earlier runs."""
    return {"margin": options.margin or 0.0, "max_drift": options.max_drift, "series": options.is_a_series}


def bar_for(
    client: Client, settled: Settled, benchmark: Benchmark, options: GateOptions, paired: bool, sampled: bool
) -> Bar | None:
    """Return the bar that the options set for one task, or None. It fetches any reference's score."""
    reference = 0.0, 0.0
    if options.not_worse_than is not None:
        reference = reference_of(client, settled, benchmark, options.not_worse_than, sampled)
    return bar_on(settled.bank["scale"], not benchmark.higher_is_better, options, paired, *reference)


def bar_on(
    scale: Sequence[float], at_most: bool, options: GateOptions, paired: bool, reference: float, error: float
) -> Bar | None:
    """Return the bar that the options set on this scale, or None if they set none.

    Args:
        at_most: Whether lower is known to be better.
        reference: The score that a margin counts from.
        error: That score's standard error.
    """
    low, high = scale
    if paired:
        low, high = low - high, high - low
    if options.is_relative:
        margin = options.margin or 0.0
        threshold = min(reference + margin, high) if at_most else max(reference - margin, low)
    elif options.at_most is not None:
        threshold, at_most = options.at_most, True
    elif options.threshold is None:
        return None
    elif at_most:
        raise InputError(
            "for this metric lower is better, and --threshold passes high scores: give --at-most"
        )
    else:
        threshold = options.threshold
    if not low <= threshold <= high:
        flag = "--at-most" if at_most else "--threshold"
        raise InputError(f"{flag} must lie between {low:g} and {high:g}, not {threshold:g}")
    step = _INSIDE * max(abs(low), abs(high))
    return Bar(float(min(max(threshold, low + step), high - step)), at_most, error)


def _row_of(client: Client, bank: Json, model: str) -> Json:
    rows = list(client.items(f"/v1/banks/{segment(bank['name'])}/rows", version=bank["version"]))
    row = next((row for row in rows if row["name"] == model), None)
    if row is None and bank["donor"] and _has_row(client, bank["donor"], model):
        raise InputError(f"{model!r} is a row of {bank['donor']!r}, not of {bank['name']!r}. {BORROWED_ROWS}")
    if row is None:
        complete = sorted((row["name"] for row in rows if row["exact"]), key=lambda name: model not in name)
        others = f"Complete rows: {', '.join(map(repr, complete[:10]))}" if complete else "No row is complete"
        raise InputError(f"bank {bank['name']!r} has no model {model!r}. {others}")
    return dict(row)


def _score_of(client: Client, settled: Settled, model: str) -> Json:
    bank = settled.bank
    body = {"model": model, "version": bank["version"], "average": settled.average, "subset": settled.subset}
    return dict(client.request("POST", f"/v1/banks/{segment(bank['name'])}/rows/score", json=body))


def _was_full(row: Json) -> bool:
    return bool(row["origin"] == "file" or (row["low"] is not None and row["low"] == row["high"]))


def _can_share(row: Json, observed: int, questions: int) -> bool:
    """Whether the row is a nearly full run. The questions that a session chose are no fair sample."""
    return _was_full(row) and questions - observed <= MOST_MISSING * questions


def _ways_out(row: Json, observed: int, questions: int) -> str:
    shared = " leave them out with --shared," * _can_share(row, observed, questions)
    return f"Ask it the others with --top-up,{shared} or run both models paired"


def on_shared_questions(client: Client, settled: Settled, model: str) -> Settled:
    """Narrow the run to the questions that the row `model` has scores for, as `--shared` asks."""
    row, found = _row_of(client, settled.bank, model), _score_of(client, settled, model)
    if not (missing := set(found["missing"])):
        return settled
    counts = found["observed"], found["questions"]
    if not _can_share(row, *counts):
        raise InputError(
            f"--shared needs a full run that lacks at most {MOST_MISSING:.0%} of the questions. "
            f"{model!r} has scores for {counts[0]:,} of {counts[1]:,}. {_ways_out(row, *counts)}"
        )
    warn(f"{model!r} has no score for {len(missing):,} questions, which the result leaves out")
    ids = settled.subset or [question.id for question in bank_questions(client, settled.bank)]
    return settled._replace(subset=[id for id in ids if id not in missing])


def check_top_up(
    client: Client, bank: Json, benchmark: Benchmark, model: str, used: str, scorer: Scorer
) -> None:
    """Refuse to fill in the row `model` with scores of another model, or made with other settings.

    `used` is the name of the model that this run calls.
    """
    row = _row_of(client, bank, model)
    scorer.check_row(row)
    if used not in (model, row["info"].get("model")):
        raise InputError(
            f"the row is of {model!r}, and this run of {used!r}. If they are one model, say so with --name"
        )
    _check_alike(bank, row, benchmark.settings, f"{model!r} cannot be topped up", "Use the row's settings")


def reference_of(
    client: Client, settled: Settled, benchmark: Benchmark, model: str, sampled: bool
) -> tuple[float, float]:
    """Return the score of the row `model` and its standard error. Raises if it is no fair reference."""
    bank, average, row = settled.bank, settled.average, _row_of(client, settled.bank, model)
    refusal = f"no verdict against {model!r} is possible"
    if "catalog" in row["info"]:
        raise InputError(f"{refusal}: it is public history, which only steers. Run it yourself first")
    if settled.subset is not None:
        row = _on_subset(client, settled, row, refusal)
    noise = (row["noise"] or {}).get(average)
    if not row["exact"] and row["sampled"] and row["estimate"] is not None and row["noise"]:
        if noise is None or row["info"].get("average", "weighted") != average:
            raise InputError(
                f"{refusal}: its estimate is not of the {average} average. Choose with --average"
            )
        then = (
            client.bank(bank["name"], int(version)) if (version := row["info"].get("bank_version")) else bank
        )
        if then["question_set"] != bank["question_set"]:
            raise InputError(
                f"{refusal}: its estimate is from before the bank's questions changed. Run it again"
            )
        _check_alike(bank, row, benchmark.settings, refusal)
        return float(row["estimate"]), float(noise)
    if not row["exact"]:
        share = row["info"].get("partial") if row["observed"] == bank["questions"] else None
        share = share or f"{row['observed']:,} of {bank['questions']:,} questions"
        raise InputError(
            f"{refusal}: it has scores for {share}. {_ways_out(row, row['observed'], bank['questions'])}"
        )
    if row["exact"][average] is None:
        raise InputError("a macro average needs a group for every question of the bank")
    _check_alike(bank, row, benchmark.settings, refusal)
    # A row that does not say was most likely made as this run is.
    noisy = sampled if row["sampled"] is None else row["sampled"]
    if noisy and row["sampled"] is None and noise:
        note(f"nothing records whether {model!r} was sampled, so it is taken to be one sampled run")
    return float(row["exact"][average]), float(noise or 0.0) if noisy else 0.0


def _has_row(client: Client, bank: str, model: str) -> bool:
    with suppress(NotFoundError):
        rows = client.items(f"/v1/banks/{segment(bank)}/rows", model=model)
        return any(row["name"] == model for row in rows)
    return False


def _on_subset(client: Client, settled: Settled, row: Json, refusal: str) -> Json:
    """The row as if the bank had only the run's questions."""
    average, found = settled.average, _score_of(client, settled, row["name"])
    if found["observed"] < found["questions"]:
        raise InputError(
            f"{refusal}: it has scores for {found['observed']:,} of these {found['questions']:,} questions. "
            + _ways_out(row, found["observed"], found["questions"])
        )
    if found["score"] is None:
        raise InputError(
            f"{refusal}: it was sampled with repeats, so it has a score only for the whole bank. "
            "Run both models paired instead"
        )
    return row | {"exact": {average: found["score"]}, "noise": {average: found["error"]}}


def _check_alike(
    bank: Json, row: Json, settings: Json, refusal: str, advice: str = "Run both models paired instead"
) -> None:
    info = row["info"] if row["origin"] == "session" or row["info"].keys() & {"run", "session"} else {}
    changed = differences(bank["settings"], settings)
    compared = {
        name: hashed == info[name] for name, hashed in digests(settings).items() if settings and name in info
    }
    unlike = not all(compared.values()) if compared else bool(changed)
    if compared and CONDITIONS not in compared:
        # Release 0.1.0 kept these few of an Inspect log's, to tell runs apart by name.
        conditions = settings.get(CONDITIONS, {})
        older = [
            name for name in _KEPT_BY_NAME if name in info and not _same(info[name], conditions.get(name))
        ]
        changed += [f"{name} is {conditions.get(name)!r}, not {info[name]}" for name in older]
        unlike = unlike or bool(older)
    if unlike:
        used = ", ".join(f"{name} is {value!r}" for name, value in settings.get(CONDITIONS, {}).items())
        how = "; ".join(changed) or (compared.get("settings") and (used or "no parameter is set"))
        raise InputError(
            f"{refusal}: it was scored with other settings{f' (here {how})' if how else ''}. {advice}"
        )
    if not compared:
        warn(f"nothing records that {row['name']!r} was scored in the same way as this run")
    elif CONDITIONS not in compared:
        warn(f"an earlier release recorded only some of the settings of {row['name']!r}. Those match")


def _same(text: str, value: object) -> bool:
    return text.removesuffix(".0") == str(value)
