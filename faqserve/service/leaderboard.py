"""A bank's full runs and sessions on one scale, each with an interval that may be quoted."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.estimands import Average
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH
from faqserve.banks.bank import Bank, Scale
from faqserve.banks.sampling import sampling_of
from faqserve.errors import SettingsError
from faqserve.reports.views.boards import BOARD_KEY, board_guide, origin_of, standing_sentences
from faqserve.service.errors import UnknownSessionError
from faqserve.service.noise import RowNoise
from faqserve.service.server import Service
from faqserve.service.views import View, timestamp
from faqserve.store import banks
from faqserve.store.records import SessionRecord
from faqserve.store.sessions import SessionFilter, search
from faqserve.tables.spelling import listing
from faqserve_client.formats.identity import MOST_MISSING, digests, facts_in, judge_of

MOST_SESSIONS = 2000
NOT_JUDGED = "not judged"
_MOST_STUDIES_ASKED = 20
_LEVEL = 0.95


def leaderboard(
    service: Service,
    name: str,
    average: Average,
    metric: str | None = None,
    lower_is_better: bool | None = None,
) -> View:
    """Rank the full runs and sessions of the bank `name`, the best first. Notes say what is left out.

    Args:
        metric: Whose scores to rank, if judges gave some: a judged metric, or `NOT_JUDGED`. Left out, it is
            the one with the most results.
        lower_is_better: Left out, it is as most of the bank's gates, suites and races have it.
    """
    version = service.banks.version(name)
    bank = service.bank_cache.bank(version.id)
    shares = Settings(seed=0, average=average).checked(bank).estimand(bank).shares
    with service.database.read() as connection:
        alike = banks.measuring_the_same(connection, version)
        found = search(connection, SessionFilter(bank=name), None, MOST_SESSIONS + 1)
    single = [one for one in found[:MOST_SESSIONS] if not one.settings.baseline and one.result.labels]
    too_short = {one.id for one in single if _says_too_little(one.result)}
    single = [one for one in single if one.id not in too_short]
    sessions = [
        session
        for session in single
        if session.settings.average == average
        and session.settings.method != "paper"
        and not session.settings.subset_size
        and session.version_id in alike
        and "settings" not in _unlike(bank, facts_in(session.settings.tags))
    ]
    public = {row.name for row in bank.rows if row.public}
    other_score = {
        row.name for row in bank.rows if row.origin == "file" and "metric" in _unlike(bank, row.info)
    }
    unranked = public | other_score
    # A full run that a session made is ranked as a row once the bank's questions have changed.
    listed = {session.id for session in sessions}
    standing = [
        position
        for position, row in enumerate(bank.rows)
        if row.name not in unranked
        and row.was_a_full_run
        and (row.origin == "file" or row.info.get("session") not in listed)
        and ("session" not in row.info or "settings" not in _unlike(bank, row.info))
    ]
    rows = list(_row_entries(bank, standing, shares, average))
    facts = [bank.rows[bank.row_positions[entry["name"]]].info for entry in rows]
    facts += [facts_in(session.settings.tags) for session in sessions]
    everything = [*rows, *(_session_entry(bank.scale, session) for session in sessions)]
    # Two judges, or two rubrics, do not measure the same thing.
    kinds = [one["metric"] if judge_of(one.get("metric")) else NOT_JUDGED for one in facts]
    metrics = [kind for kind, _ in Counter(kinds).most_common()] or [NOT_JUDGED]
    if (metric := metric or metrics[0]) not in metrics:
        raise SettingsError(f"bank {name!r} has no results {metric!r}, only {listing(metrics)}")
    ranked = [place for place, kind in enumerate(kinds) if kind == metric]
    entries = [everything[place] for place in ranked]
    if lower_is_better is None:
        of_this_kind = {entry["session"] for entry in entries}
        others = listed - of_this_kind
        lower_is_better = _is_lower_better(service, [one for one in found if one.id not in others])
    _rank(entries, lower_is_better)
    for entry, sentence in zip(entries, standing_sentences(entries), strict=True):
        entry |= {"sentence": sentence, "origin": origin_of(entry)}

    notes = []
    as_rows = listed | {bank.rows[bank.row_positions[entry["name"]]].info.get("session") for entry in rows}
    if left_out := sum(session.id not in as_rows for session in single):
        notes.append(
            "Sessions left out, for other questions, another metric, other settings, another average "
            f"or the paper's method: {left_out:,}."
        )
    if too_short:
        notes.append(
            f"Sessions left out, for having under {FEWEST_LABELS_FOR_A_WIDTH} scores: {len(too_short):,}."
        )
    if public:
        notes.append(f"Models left out, for being public history, which only steers: {len(public):,}.")
    if other_score:
        notes.append(f"Models left out, for another metric: {len(other_score):,}.")
    if left_out := len(everything) - len(entries):
        notes.append(f"Results left out, for having another judge or rubric, or none: {left_out:,}.")
    if unlike := [everything[place]["name"] for place in ranked if _unlike(bank, facts[place])]:
        notes.append(f"Scored with other settings than the bank's, so compare with care: {listing(unlike)}.")
    if left_out := len(standing) - len(rows):
        notes.append(f"Models left out, for lacking over {MOST_MISSING:.0%} of the scores: {left_out:,}.")
    if len(found) > MOST_SESSIONS:
        notes.append(f"Only the newest {MOST_SESSIONS:,} sessions are shown.")
    return {
        "items": entries,
        "next": None,
        "bank_version": version.version,
        "scale": version.scale,
        "notes": notes,
        "metric": metric,
        "metrics": metrics,
        "guide": board_guide(metric, lower_is_better),
        "key": BOARD_KEY,
        "lower_is_better": lower_is_better,
    }


def _rank(entries: list[View], lower_is_better: bool) -> None:
    """Sort the entries, the best first, and give each the ranks that its interval allows."""
    entries.sort(key=lambda entry: entry["estimate"], reverse=not lower_is_better)
    lows, highs = (np.sort([entry[end] for entry in entries]) for end in ("low", "high"))
    for entry in entries:
        above = len(entries) - int(lows.searchsorted(entry["high"], side="right"))
        below = int(highs.searchsorted(entry["low"], side="left"))
        ahead, behind = (below, above) if lower_is_better else (above, below)
        entry["best_rank"], entry["worst_rank"] = 1 + ahead, len(entries) - behind


def _is_lower_better(service: Service, newest_first: Sequence[SessionRecord]) -> bool:
    """Whether most of the runs that say which way is better have it so. A bank does not record that."""
    votes, asked = 0, set[str | None]()
    for session in newest_first:
        if session.study is not None and (session.study in asked or len(asked) >= _MOST_STUDIES_ASKED):
            continue
        asked |= {session.study} - {None}
        # Its study may have been deleted meanwhile.
        with suppress(UnknownSessionError):
            is_lower = service.sessions.is_lower_better(session)
            votes += (
                1 if is_lower else -((session.settings.threshold, session.settings.margin) != (None, None))
            )
    return votes > 0


def _says_too_little(result: Result) -> bool:
    """Such an estimate could lead the board by luck, and its interval would widen every other rank."""
    return result.labels < FEWEST_LABELS_FOR_A_WIDTH and result.quoted.interval != "exact"


def _unlike(bank: Bank, facts: Mapping[str, str]) -> set[str]:
    """In what a run departs from the bank's way of scoring, as far as both record it."""
    if "harness" not in bank.settings or "settings" not in facts:
        return set()
    unlike = {
        name for name, expected in digests(bank.settings).items() if facts.get(name, expected) != expected
    }
    other_metric = any(
        facts.get(name, expected) != expected
        for name in ("metric", "filter")
        if (expected := bank.settings.get(name))
    )
    return unlike | ({"metric"} if other_metric and "run" in facts else set())


def _rounded(score: float, scale: Scale) -> float:
    """So that two full runs with the same score tie, in whatever order their scores were added up."""
    return round(score, 12 - round(math.log10(scale.span)))


def _row_entries(bank: Bank, positions: Sequence[int], shares: Floats, average: Average) -> Iterator[View]:
    """A row with holes gets bounds that hold whatever they hide."""
    counted, noise = np.count_nonzero(shares), RowNoise(bank)
    for position in positions:
        row, (columns, scores) = bank.rows[position], bank.cells.row(position)
        row_shares = shares[columns]
        missing = 0.0 if np.count_nonzero(row_shares) == counted else 1 - float(row_shares.sum())
        if missing > MOST_MISSING:
            continue
        known, sampling = float(row_shares @ scores), sampling_of(bank, position)
        errors = noise.errors(position, sampling) if sampling.sampled else None
        error = (errors or {}).get(average) or 0.0
        reach = normal_quantile(_LEVEL) * error / bank.scale.span * (1 - missing)
        low, high = _around(known, reach, 1 - missing)
        estimate, low, high = (
            _rounded(bank.scale.from_unit(value), bank.scale)
            for value in (known / (1 - missing), low, high + missing)
        )
        yield {
            **{"name": row.name, "source": "partial" if missing else "full", "date": row.date, "tags": []},
            **{"estimate": estimate, "low": low, "high": high, "level": _LEVEL if error else None},
            **{"labels": len(scores), "calls": None, "session": None, "running": False},
            **{"sampled": bool(sampling.sampled), "epochs": sampling.epochs},
        }


def _around(score: float, reach: float, most: float) -> tuple[float, float]:
    """What does not fit under one end of the scale goes to the other side, where the errors are longer."""
    return max(min(score, most - reach) - reach, 0.0), min(max(score, reach) + reach, most)


def _session_entry(scale: Scale, session: SessionRecord) -> View:
    result = session.result
    return {
        "name": session.model,
        "source": "session",
        "date": timestamp(session.created_at),
        "tags": session.settings.tags,
        **{name: _rounded(getattr(result.quoted, name), scale) for name in ("estimate", "low", "high")},
        "level": result.level,
        "labels": result.labels,
        "calls": result.scored,
        "session": session.id,
        "running": session.status == "running",
        "sampled": session.settings.sampled,
        "epochs": None,
    }
