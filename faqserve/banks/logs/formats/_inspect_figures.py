"""Checking the figures in an Inspect log against its samples, to find which is a mean, and of what."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from faqserve.banks.logs.checks import agrees, is_number, not_a_mean
from faqserve_client.formats.aggregates import groupings_of, macro_weights, weighted_mean
from faqserve_client.formats.cells import quote

_SPREAD = re.compile(r"(.*_)?(stderr|std|var|ci)(_.*|\d*)")


def figures_of(header: Mapping[str, Any], score: Mapping[str, Any]) -> dict[str, float]:
    """A score's figures, the headline first. A spread, or the figure of one group, is none of the task's."""
    headline = ((header.get("results") or {}).get("headline") or {}).get("metric")
    figures = {}
    for name, each in sorted(score["metrics"].items(), key=lambda item: item[0] != headline):
        params = each.get("params") or {}
        of_one_group = "group_key" in params and each.get("name") != params.get("all_label", "all")
        if is_number(each["value"]) and not _SPREAD.fullmatch(name) and not of_one_group:
            figures[name] = each["value"]
    return figures


def find_mean(
    source: str,
    header: Mapping[str, Any],
    metric: str,
    score: Mapping[str, Any],
    samples: Sequence[Mapping[str, Any]],
    by_sample: Mapping[str, float],
    warnings: list[str],
) -> list[str] | None:
    """Each sample's group if the log's figure is a mean of groups, and None if it is a mean of samples."""
    figures, groupings = figures_of(header, score), groupings_of([s["metadata"] or {} for s in samples])
    places = [place for place, sample in enumerate(samples) if str(sample["id"]) in by_sample]
    values = [by_sample[str(samples[place]["id"])] for place in places]
    for name, figure in figures.items():
        params = score["metrics"][name].get("params") or {}
        # Where the groups score alike, both kinds fit, so the one that the log states is tried first.
        stated = [params.get("group_key")] if params.get("all") == "groups" else []
        for key in (*stated, None, *groupings):
            groups = [groupings[key][place] if key in groupings else "" for place in places]
            if agrees([weighted_mean(values, macro_weights(groups))], figure):
                if name != (lead := next(iter(figures))) and metric == score["name"]:
                    warnings.append(
                        f"{source}: its headline, {quote(lead)}, is no mean, so this is its {quote(name)}"
                    )
                return groupings.get(key or "")
    reported = next((f"{figure:.6g}" for figure in figures.values()), "no mean")
    why = f"Inspect reports {reported}, but the samples average {fmean(values):.6g}"
    raise not_a_mean(source, metric, why)
