"""Whether differences between systems stand out from the noise of seeds and of items."""

from itertools import combinations
from typing import Any

import numpy as np

from faqserve.analyses.compare.noise import Runs, varies
from faqserve.analyses.compare.options import CompareOptions
from faqserve.analyses.compare.results import CompareResult, Comparison, SystemScore
from faqserve.analyses.compare.scores import Scores, read_comparison
from faqserve.analyses.compare.significance import compare_pair
from faqserve.analyses.results import holm, level_words
from faqserve.errors import InputError, LimitError, SettingsError
from faqserve.progress import Progress, silent
from faqserve.tables.reading import TableSource, read_table
from faqserve.tables.spelling import in_words, suggestion
from faqserve.tables.table import Table

MAX_COMPARISONS = 20_000
_MOST_SYSTEMS_PAIRED = 12
_MOST_IN_FINDING = 4
_RANK_TESTS = {"wilcoxon", "mann-whitney", "permutation"}


def compare(data: TableSource, **options: Any) -> CompareResult:
    """Test the differences between systems in a table of scores.

    `data` is a path or a DataFrame. The options are those of `faqserve compare`.
    """
    parsed = CompareOptions.parse(options)
    return run_compare(read_table(data), parsed)


def run_compare(table: Table, options: CompareOptions, progress: Progress = silent) -> CompareResult:
    """Read the scores in a table and compare the systems."""
    scores = read_comparison(table, options)
    return compare_scores(scores, options, progress, dropped_rows=len(table) - scores.rows)


def compare_scores(
    scores: Scores, options: CompareOptions, progress: Progress = silent, dropped_rows: int = 0
) -> CompareResult:
    """Summarise each system, and test the difference for each chosen pair and metric."""
    reference = options.reference or scores.systems[0]
    if reference not in scores.systems:
        raise SettingsError(f"there is no system {reference!r}. {suggestion(reference, scores.systems)}")
    names = sorted(scores.systems, key=lambda name: name != reference)
    every = options.pairs == "all" or (options.pairs == "auto" and len(names) <= _MOST_SYSTEMS_PAIRED)
    pairs = [(a, b) for b, a in combinations(names, 2) if every or b == reference]
    if len(pairs) * len(scores.by_metric) > MAX_COMPARISONS:
        raise LimitError(
            f"more than {MAX_COMPARISONS:,} comparisons, which is the limit: compare with a reference"
        )
    runs = {
        (name, metric): Runs(cube[scores.systems.index(name)])
        for name in names
        for metric, cube in scores.by_metric.items()
    }
    for (name, metric), each in runs.items():
        if not len(each.seed_means):
            raise InputError(f"{name!r} has no score for {metric!r}")

    seeded = len(scores.seeds) > 1
    subjects = [(metric, a, b) for metric in scores.by_metric for a, b in pairs]
    tested, decided = [], []
    for position, (metric, a, b) in enumerate(subjects):
        progress(position / len(subjects), "testing")
        tests = compare_pair(runs[a, metric], runs[b, metric], options.test, options.level, seeded)
        over_seeds, over_items, over_both = tests
        widest = over_both or over_items or over_seeds
        if widest is None:
            raise InputError(
                f"{a!r} and {b!r} cannot be compared: there is only one seed, or no variance over seeds, "
                "and no scores by item. Give two or more seeds that differ, or a column of items"
            )
        tested.append(tests)
        decided.append((widest.difference, max(widest.p, over_seeds.p if over_seeds else 0.0)))
    adjusted = holm([p for _, p in decided])
    comparisons = tuple(
        Comparison(*subject, *verdict, p, p <= 1 - options.level, *tests)
        for subject, verdict, p, tests in zip(subjects, decided, adjusted, tested, strict=True)
    )
    progress(1.0, "done")
    return CompareResult(
        finding=_finding(comparisons, reference, options.level),
        notes=(*_cautions(runs, comparisons, options.level), *scores.notes),
        level=options.level,
        rows=scores.rows,
        dropped_rows=dropped_rows,
        reference=reference,
        systems=tuple(_describe(*subject, each, scores, options.level) for subject, each in runs.items()),
        comparisons=comparisons,
        seeded=seeded,
    )


def _describe(name: str, metric: str, runs: Runs, scores: Scores, level: float) -> SystemScore:
    over_seeds, over_items = runs.over_seeds(level), runs.over_items(level)
    shown = over_seeds or over_items
    low, high = (shown.low, shown.high) if shown else (None, None)
    by_seed = {
        s: float(mean) for s, mean in zip(scores.seeds, runs.by_seed, strict=True) if not np.isnan(mean)
    }
    return SystemScore(
        name, metric, runs.mean, low, high, over_seeds, over_items, by_seed, len(runs.item_means)
    )


def _finding(comparisons: tuple[Comparison, ...], reference: str, level: float) -> str:
    several_metrics = len({each.metric for each in comparisons}) > 1
    sentences = []
    if len(comparisons) > 1:
        real = sum(each.significant for each in comparisons)
        sentences.append(
            f"Of {len(comparisons):,} differences, {real:,} {'is' if real == 1 else 'are'} real."
        )
    against = [each for each in comparisons if each.b == reference]
    for each in sorted(against, key=lambda each: each.p)[:_MOST_IN_FINDING]:
        gap = each.difference
        direction, low, high = (
            ("higher", gap.low, gap.high) if gap.estimate >= 0 else ("lower", -gap.high, -gap.low)
        )
        p = "p < 0.0001" if each.p_adjusted < 1e-4 else f"p = {each.p_adjusted:.2g}"
        sentences.append(
            f"{each.a} scores {abs(gap.estimate):.3g} {direction} than {each.b}"
            f"{f' on {each.metric}' if several_metrics else ''} ({level_words(level)} interval {low:.3g} to "
            f"{high:.3g}, {'adjusted ' if len(comparisons) > 1 else ''}{p}): "
            f"{'a real difference' if each.significant else 'this could be noise'}."
        )
    return " ".join(sentences)


def _cautions(
    runs: dict[tuple[str, str], Runs], comparisons: tuple[Comparison, ...], level: float
) -> list[str]:
    notes = []
    if single := list(dict.fromkeys(name for (name, _), each in runs.items() if len(each.seed_means) == 1)):
        notes.append(
            f"There is only one seed for {in_words(single)}, so the noise between runs is unknown, and the "
            "interval and the test are over items."
        )
    repeated = [(name, each.seed_means) for (name, _), each in runs.items() if len(each.seed_means) > 1]
    steady = dict.fromkeys(name for name, means in repeated if not varies(means))
    by_item = any(each.over_items for each in comparisons)
    if steady:
        notes.append(
            f"There is no variance over seeds for {in_words(list(steady))}, as when a system ignores its "
            "seed. A test over seeds then means nothing"
            + (", so the paired test over items is given." if by_item else ".")
        )
    if not by_item:
        notes.append(
            "Without scores by item, the verdict holds for exactly these items, and may not for others."
        )
    elif len({np.isnan(each.by_item).tobytes() for each in runs.values()}) > 1:
        notes.append(
            "The systems were not all scored on the same items. Each pair is compared on those it shares."
        )
    if fragile := [c for c in comparisons if c.over_seeds and c.over_seeds.p <= 1 - level < c.p]:
        named = in_words([f"{each.a} against {each.b}" for each in fragile], 3)
        notes.append(f"Over seeds alone, {named} would look real, but other items could reverse it.")
    counts = [len(each.seed_means) for each in runs.values()]
    ranked = {c.over_seeds.name for c in comparisons if c.over_seeds} & _RANK_TESTS
    if ranked and min(counts) < (6 if "wilcoxon" in ranked else 4):
        notes.append(
            f"With {min(counts)} seeds, the {min(ranked)} test can hardly reach significance: run more."
        )
    return notes
