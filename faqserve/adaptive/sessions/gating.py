"""Turns a reference and a margin into a session's gate: what it compares with, and which draws it asks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.sampling.candidates import Candidates
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.against import Against, inside, margins_by_role
from faqserve.adaptive.sessions.comparisons import DrawByDraw
from faqserve.adaptive.sessions.observations import MODEL
from faqserve.adaptive.sessions.quoted import Quoted
from faqserve.adaptive.sessions.references import Reference, Run, moved
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.sizing import Sizing
from faqserve.adaptive.tuning import TUNING
from faqserve.banks.bank import Scale
from faqserve.errors import SettingsError

R_co = TypeVar("R_co", bound=Run, covariant=True)
_NO_GUESSES = dict.fromkeys(("parent", "parent_scores", "parent_margins", "margin_ages", "earlier_scores"))
START_ANEW = "start a new series: give a runner --new-series, or give series=True and no reference"


class Named(NamedTuple, Generic[R_co]):
    """An earlier session, with the name and the id by which results call it."""

    session: R_co
    name: str = "the earlier session"
    id: str | None = None


def is_asked_again(reference: Run) -> bool:
    """Whether a gate asks this session's draws again, as it has scores for only some of the questions."""
    return not (reference.settings.sampled or reference.settings.known or reference.log.hull.exhausted)


def with_gate(session: Run, reference: str | Named[Run] | None) -> Settings:
    """Return the settings of a new session that has a `margin`, with all that its gate needs.

    Raises:
        SettingsError: If no valid verdict against the reference is possible.
    """
    settings, span = session.settings, session.bank.scale.span
    assert settings.margin is not None
    if settings.threshold is not None:
        return _with_a_difference(session, reference)
    if settings.paired:
        bar = settings.margin if settings.lower_is_better else -settings.margin
        return settings.model_copy(update={"threshold": inside(Scale(-span, span), bar)})
    if reference is None and not settings.series:
        raise SettingsError("margin needs something to count from: a reference, a baseline or a series")
    runs, draws = ([], []) if reference is None else _earlier_runs(session, reference)
    margins = margins_by_role(settings.margin, settings.max_drift, len(runs))
    runs = [
        one.model_copy(update={"margin": margin, "gates": margin is not None})
        for one, margin in zip(runs, margins, strict=False)
    ]
    found: dict[str, Any] = {"comparisons": runs}
    if any(one.scores is not None for one in runs):
        stored = [draw.to_dict() for draw in draws]
        found |= _NO_GUESSES | {"followed": len(draws), "reference_draws": stored}
    elif len(runs) == 1 and not settings.series:
        # An ordinary threshold steers the draws towards the verdict, and paces them best.
        threshold = runs[0].threshold(session.bank.scale, settings.lower_is_better)
        reported = runs[0].model_copy(update={"gates": False})
        found = {"threshold": threshold, "threshold_error": reported.error, "comparisons": [reported]}
    sizing = Sizing(session.log.estimand, settings, _expected_flips(reference))
    if settings.series:
        found["series_size"] = sizing.series_size(found.get("followed", 0))
    return settings.model_copy(update=found | {"outlook": sizing.outlook(runs[0], draws) if runs else None})


def _expected_flips(reference: str | Named[Run] | None) -> float:
    """The usual share of flips, or more if the reference differed by more from the run before it."""
    earlier = reference.session.log.comparisons.each[:1] if isinstance(reference, Named) else ()
    return max([TUNING.usual_flips, *(one.flips for one in earlier if isinstance(one, DrawByDraw))])


def _with_a_difference(session: Run, reference: str | Named[Run] | None) -> Settings:
    """The caller has worked the threshold out. The result still gives the difference from a full run."""
    settings = session.settings
    if settings.series or settings.max_drift is not None:
        raise SettingsError("a series is judged against its earlier runs: give it no threshold")
    if not isinstance(reference, str) or not _is_complete(session, reference):
        return settings
    update = {"margin": settings.margin, "error": settings.threshold_error}
    against = _of_row(session, reference).model_copy(update=update)
    return settings.model_copy(update={"comparisons": [against]})


def _is_complete(session: Run, name: str) -> bool:
    bank = session.bank
    if bank.rows[bank.row_positions[name]].public:
        return False
    row = Reference.of_row(session, bank, name)
    return not row.chosen and not np.isnan(row.scores[session.log.estimand.whole_shares > 0]).any()


def _of_row(session: Run, name: str) -> Against:
    row, shares = Reference.of_row(session, session.bank, name), session.log.estimand.whole_shares
    if not _is_complete(session, name):
        raise SettingsError(
            f"no verdict against {name!r} is possible: its row is no full run of these questions. "
            "Name the session that it came from, or top it up"
        )
    score, error = _mean_of(row.scores, session), session.bank.scale.span * row.error(shares, shares > 0)
    half_width = normal_quantile(session.settings.level) * error
    quoted = Quoted(score, score - half_width, score + half_width, "fixed" if error else "exact")
    return Against(name=name, score=quoted, error=error)


def _mean_of(scores: Floats, session: Run) -> float:
    """The mean of scores in [0, 1] on the session's questions, on the bank's scale. NaN if any is missing."""
    shares = session.log.estimand.whole_shares
    return session.bank.scale.from_unit(math.fsum((shares * scores)[shares > 0]) / math.fsum(shares))


def _earlier_runs(session: Run, reference: str | Named[Run]) -> tuple[list[Against], list[Draw]]:
    """Return the reference and its series' first run, and the draws that they can be compared on."""
    if isinstance(reference, str):
        return [_of_row(session, reference)], []
    theirs, name, id = reference
    log, scale, refusal = theirs.log, session.bank.scale, f"no verdict against {name!r} is possible"
    if not log.finished or not log.hull.labels:
        raise SettingsError(f"{refusal}: its run {'has no score' if log.finished else 'has not finished'}")
    mean = _mean_of(Reference.of_session(session, theirs, name).scores, session)
    is_exact = not (theirs.settings.sampled or math.isnan(mean))
    if (change := _change_of_questions(session.log.estimand, log.estimand)) and not is_exact:
        raise SettingsError(f"{refusal}: {change}. Use its questions, or {START_ANEW}")
    # Draws can be compared one by one only where each question has one score, whenever it is asked.
    is_by_draw = not any(one.sampled or one.known for one in (session.settings, theirs.settings))
    draws = _draws_of(theirs) if is_by_draw and not change and theirs.settings.method != "paper" else []
    if is_exact:
        against = Against(name=name, session=id, score=Quoted(mean, mean, mean, "exact"))
    elif draws:
        told = (log.scores[MODEL].get(draw.question) for draw in draws)
        score = (
            Quoted(None, scale.low, scale.high, "anytime") if theirs.settings.paired else log.summary.quoted
        )
        scores = [None if one is None else scale.to_unit(one) for one in told]
        against = Against(name=name, session=id, score=score, scores=scores)
    elif theirs.settings.paired or theirs.settings.method == "paper":
        kind = "a paired run" if theirs.settings.paired else "a run by the published method"
        raise SettingsError(f"{refusal}: {kind} has no standard error for its score. Run the model anew")
    else:
        against = Against(name=name, session=id, score=log.summary.quoted, error=log.standard_error)
    first = theirs.settings.comparisons[-1:] if theirs.settings.series else []
    if first and (change or (first[0].scores and not draws)):
        if session.settings.max_drift is not None:
            cause = change or "its draws cannot be asked again"
            raise SettingsError(
                f"no verdict against the series' first run is possible: {cause}. "
                f"Leave max_drift out, or {START_ANEW}"
            )
        first = []
    return [against, *(_as_the_first(one, len(draws)) for one in first)], draws


def _as_the_first(run: Against, draws: int) -> Against:
    """Past the reference's draws the session makes its own, which the first run has not answered."""
    return run.model_copy(update={"role": "first", "scores": run.scores and run.scores[:draws]})


def _change_of_questions(ours: Estimand, theirs: Estimand) -> str | None:
    """Say how the questions differ from those that the reference was drawn from, if they do."""
    shares = np.nan_to_num(moved(theirs.whole_shares, theirs.bank, ours.bank))
    then, now, kept = map(
        np.count_nonzero, (theirs.whole_shares, ours.whole_shares, shares * ours.whole_shares)
    )
    if kept < max(then, now):
        return (
            f"it was drawn from {then:,} questions and this run has {now:,}, of which {kept:,} are the same"
        )
    if not np.allclose(shares, ours.whole_shares, 1e-9, 0):
        return "its questions had other weights, or another average"
    groups = [{one.id: one.group for one in estimand.bank.questions} for estimand in (ours, theirs)]
    is_regrouped = any(groups[1].get(id, group) != group for id, group in groups[0].items())
    return "its questions were in other groups" if is_regrouped else None


def _draws_of(reference: Run) -> list[Draw]:
    """Return the reference's counted draws, as a session of one model logs them."""
    log = reference.log
    draws = [replace(draw, seen=None, overdue=False) for draw in log.draws[: log.counted]]
    return _without_predictions(draws, log.estimand) if reference.settings.paired else draws


def _without_predictions(draws: Sequence[Draw], estimand: Estimand) -> list[Draw]:
    """A paired session predicts differences. Its chances stand, with every score predicted as one half."""
    shares, found, open_share = estimand.shares, [], 1.0
    even = Candidates(
        np.flatnonzero(shares), shares, Forecast.of_chances(np.full(len(shares), 0.5)), shares, 0
    )
    groups = even.by_group(estimand.bank).get("groups")
    for draw in draws:
        half = draw.most_importance / 2
        fields: dict[str, Any] = {"prediction": 0.5, "expected": open_share / 2, "fall": half, "rise": half}
        fields |= {"variance": half * open_share / 2, "skew": 0.0, "reach": 2 * half}
        summaries = {name: one._replace(fall=half, rise=half) for name, one in (groups or {}).items()}
        found.append(replace(draw, **fields, groups=summaries or None, group_chances=None))
        groups, open_share = None, open_share - draw.share
    return found
