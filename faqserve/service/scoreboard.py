"""Models by tasks: the leaderboards of all banks, as one table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from faqserve.adaptive.inference.estimands import Average
from faqserve.errors import LimitError, SettingsError
from faqserve.reports.views.boards import SCORES_GUIDE, remarks_on, scores_sentence, task_sentence
from faqserve.service.errors import UnknownBankError
from faqserve.service.leaderboard import MOST_SESSIONS, NOT_JUDGED, leaderboard
from faqserve.service.server import Service
from faqserve.service.views import View
from faqserve.store import sessions
from faqserve.store.searching import mentions
from faqserve.store.sessions import SessionFilter

MOST_BANKS = 200
_OF_A_TASK = ("bank_version", "scale", "notes", "metric", "lower_is_better")
_SHOWN = ("estimate", "low", "high", "level", "source", "labels", "session", "running", "sampled")


def _most_precise(entries: Sequence[View]) -> View:
    """Of equally narrow ones, a full run goes before a session, and a newer session before an older one."""
    return max(
        entries, key=lambda one: (one["low"] - one["high"], one["source"] == "full", one["session"] or "")
    )


def _cell(entries: Sequence[View]) -> View:
    first = _most_precise(entries)
    score = {name: first[name] for name in _SHOWN} | {"results": len(entries)}
    return score | {"remarks": remarks_on(score)}


def _boards(service: Service, bank: View) -> Iterator[tuple[Average, View]]:
    """A bank has a further column for its macro average, if a session took that, and for each judge."""
    with service.database.read() as connection:
        found = sessions.search(connection, SessionFilter(bank=bank["name"]), None, MOST_SESSIONS)
    # A public history has thousands of rows, and none of them is ranked.
    if "catalog" in bank["settings"] and not found:
        return
    # The bank may have been deleted meanwhile, or have lost its groups.
    with suppress(UnknownBankError, SettingsError):
        averages: list[Average] = ["weighted"]
        averages += ["macro"] if any(session.settings.average == "macro" for session in found) else []
        for average in averages:
            yield average, (board := leaderboard(service, bank["name"], average))
            for metric in board["metrics"][1:]:
                yield average, leaderboard(service, bank["name"], average, metric)


def scoreboard(service: Service, names: Sequence[str] = (), search: str | None = None) -> View:
    """`names` are the banks, or none for all. The models with the most tasks come first."""
    banks = [service.banks.get(name) for name in dict.fromkeys(names)]
    banks = banks or service.banks.search(limit=MOST_BANKS + 1)["items"]
    if len(banks) > MOST_BANKS:
        raise LimitError(f"one table holds at most {MOST_BANKS} banks: name those that you want")
    tasks: list[View] = []
    models: dict[str, View] = defaultdict(dict)
    for bank in banks:
        for average, board in _boards(service, bank):
            by_model = defaultdict(list)
            for entry in board["items"]:
                by_model[entry["name"]].append(entry)
            task = bank["name"] + " (macro)" * (average == "macro")
            task += f" ({board['metric']})" * (board["metric"] != NOT_JUDGED)
            scores = {model: _cell(entries) for model, entries in by_model.items()}
            for model, score in scores.items():
                if mentions([model], search):
                    models[model][task] = score
            if scores:
                about = {name: board[name] for name in _OF_A_TASK}
                about["sentence"] = task_sentence(task, scores, board["lower_is_better"])
                tasks.append({"name": task, "bank": bank["name"], "average": average, **about})
    order = sorted(models, key=lambda model: (-len(models[model]), model.casefold()))
    items = [{"name": name, "scores": models[name]} for name in order]
    words = {"sentence": scores_sentence(len(items), len(tasks)), "guide": SCORES_GUIDE}
    return {"tasks": tasks, "items": items, "next": None, **words}
