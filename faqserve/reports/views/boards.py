"""The words of a leaderboard, and of models by tasks."""

from collections.abc import Mapping, Sequence
from typing import Any

from faqserve_client._views.formatting import counted, format_level
from faqserve_client._views.model import code_span
from faqserve_client.formats.identity import judge_of

Json = Mapping[str, Any]
_USUAL_LEVEL = 0.95
BOARD_KEY = {"dot": "A full run", "ring": "An estimate, with its interval", "threshold": "The chosen model"}
"""The names of what a leaderboard's charts draw."""
SCORES_GUIDE = (
    "Bold marks each score that could be the best of its task. A model with several results shows its most "
    "precise one."
)


def board_guide(metric: str, lower_is_better: bool) -> str:
    """Say how to read a leaderboard."""
    judge = judge_of(metric)
    return (
        (f"These are the figures of the judge {code_span(judge)}. " if judge else "")
        + "Lower scores are better. " * lower_is_better
        + "Choose a model to compare the others with. Two count as apart when their intervals do not "
        "overlap. A filled dot is a full run, which is exact for these questions, and a ring is an estimate."
    )


def standing_sentences(entries: Sequence[Json]) -> list[str]:
    """Say for each entry of a whole leaderboard how it ranks. One model may have several results on it."""
    if len(entries) == 1:
        return [f"{code_span(entries[0]['name'])} is the only model here so far."]
    kind = "result" if len({entry["name"] for entry in entries}) < len(entries) else "model"
    field = counted(len(entries), kind) if kind == "result" else f"{len(entries):,}"

    def sentence(entry: Json) -> str:
        name, best, worst = code_span(entry["name"]), entry["best_rank"], entry["worst_rank"]
        if best == worst:
            apart = f"can be told apart from every other {kind} on this bank"
            return f"{name} ranks {best:,} of {field}, and {apart}."
        ties = counted(worst - best, f"other {kind}")
        return f"{name} ranks {best:,} to {worst:,} of {field}: it cannot be told apart from {ties}."

    return list(map(sentence, entries))


def origin_of(entry: Json) -> str:
    """Say in a few words what an entry's figures rest on."""
    if entry["source"] == "partial":
        return f"{entry['labels']:,} scores, with holes"
    if entry["source"] == "full":
        epochs = f"{entry['epochs']:g} epochs" if (entry["epochs"] or 0) > 1 else "one run"
        return f"sampled, {epochs}" if entry["sampled"] else "full run"
    level = "" if entry["level"] == _USUAL_LEVEL else f", {format_level(entry['level'])} interval"
    return f"{entry['calls']:,} asked{', running' * entry['running']}{level}"


def remarks_on(score: Json) -> str:
    """Return what sets one cell of models by tasks apart from a plain score."""
    is_unusual = score["level"] not in (None, _USUAL_LEVEL) and score["low"] != score["high"]
    remarks = {
        f"at {format_level(score['level'] or _USUAL_LEVEL)}": is_unusual,
        "with holes": score["source"] == "partial",
        "expected": score["sampled"],
        "running": score["running"],
        f"1 of {score['results']:,} results": score["results"] > 1,
    }
    return ", ".join(words for words, applies in remarks.items() if applies)


def scores_sentence(models: int, tasks: int) -> str:
    """Return the sentence that opens models by tasks."""
    return (
        f"{counted(models, 'model has', 'models have')} scores on {counted(tasks, 'task')}: sort by a task, "
        "and take two models as different only where their intervals do not overlap."
    )


def task_sentence(task: str, scores: Mapping[str, Json], lower_is_better: bool) -> str:
    """Say who does best on one task. `scores` has each model's, by its name."""
    top = (min if lower_is_better else max)(scores, key=lambda name: scores[name]["estimate"])
    low, high = scores[top]["low"], scores[top]["high"]
    ties = sum(one["low"] <= high and low <= one["high"] for one in scores.values()) - 1
    ending = ", and can be told apart from every other model" * (len(scores) > 1)
    ending = f", but cannot be told apart from {counted(ties, 'other model')}" if ties else ending
    side = "lowest, which is best" if lower_is_better else "highest"
    return f"On {code_span(task)}, {code_span(top)} scores {side}{ending}."
