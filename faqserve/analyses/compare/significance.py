"""Tests of the difference between two systems: over seeds, over items, and over both."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from faqserve.analyses.columns import Floats
from faqserve.analyses.compare.noise import Runs, error_variance, pooled_error, present, varies
from faqserve.analyses.results import Interval, mean_interval, t_interval
from faqserve.errors import InputError

_PERMUTATIONS = 20_000


@dataclass(frozen=True)
class Test:
    """The outcome of one test of a difference."""

    name: str
    p: float
    difference: Interval
    effect_size: float | None
    """The difference in standard deviations: Hedges' g for unpaired tests, and d_z for paired ones."""


def _t_test(
    name: str, difference: float, error: float, df: float, level: float, effect: float | None
) -> Test:
    p = 2 * stats.t.sf(abs(difference) / error, df)
    return Test(name, float(p), t_interval(difference, error, df, level), effect)


def _permutation_p(samples: tuple[Floats, ...]) -> float:
    """Exact where the permutations are few. One sample has its signs flipped, and two are dealt anew."""

    def statistic(*groups: Floats, axis: int) -> Floats:
        gap = groups[0].mean(axis=axis) - (groups[1].mean(axis=axis) if len(groups) > 1 else 0)
        return np.asarray(np.abs(gap))

    result = stats.permutation_test(
        samples,
        statistic,
        permutation_type="independent" if len(samples) > 1 else "samples",
        alternative="greater",
        n_resamples=_PERMUTATIONS,
        batch=max(1, 2_000_000 // sum(map(len, samples))),
        rng=np.random.default_rng(0),
    )
    return float(result.pvalue)


def unpaired_test(a: Floats, b: Floats, name: str, level: float) -> Test | None:
    """Test the difference of two independent samples. None if they are too small or constant."""
    if min(len(a), len(b)) < 2 or not (varies(a) or varies(b)):
        return None
    difference, df = float(a.mean() - b.mean()), len(a) + len(b) - 2
    deviation = math.sqrt((len(a) * a.var() + len(b) * b.var()) / df)
    effect = difference / deviation * (1 - 3 / (4 * df - 1))
    error = pooled_error([error_variance(a), error_variance(b)], [])
    welch = _t_test("welch", difference, *error, level, effect)
    if name in ("mann-whitney", "wilcoxon"):
        return replace(welch, name="mann-whitney", p=float(stats.mannwhitneyu(a, b).pvalue))
    return replace(welch, name=name, p=_permutation_p((a, b))) if name == "permutation" else welch


def paired_test(differences: Floats, name: str, level: float) -> Test | None:
    """Test whether paired differences are centred on 0. None with fewer than two."""
    if len(differences) < 2:
        return None
    interval = mean_interval(differences, level)
    if not varies(differences):
        # With no spread there is no t statistic, so this is the sign test.
        return Test("sign", 0.5 ** (len(differences) - 1) if differences[0] else 1.0, interval, None)
    variance, df = error_variance(differences)
    effect = float(differences.mean() / differences.std(ddof=1))
    paired = _t_test("paired-t", interval.estimate, math.sqrt(variance), df, level, effect)
    if name in ("wilcoxon", "mann-whitney"):
        return replace(paired, name="wilcoxon", p=float(stats.wilcoxon(differences).pvalue))
    return replace(paired, name=name, p=_permutation_p((differences,))) if name == "permutation" else paired


def mcnemar_test(differences: Floats, level: float) -> Test:
    """The exact test for right-or-wrong scores on the same items, with Bonett and Price's interval."""
    only_a, only_b, count = int((differences > 0).sum()), int((differences < 0).sum()), len(differences)
    p = min(1.0, 2 * float(stats.binom.cdf(min(only_a, only_b), only_a + only_b, 0.5)))
    gained, lost = (only_a + 1) / (count + 2), (only_b + 1) / (count + 2)
    half = stats.norm.ppf((1 + level) / 2) * math.sqrt((gained + lost - (gained - lost) ** 2) / (count + 2))
    interval = Interval(
        float(differences.mean()), max(-1.0, gained - lost - half), min(1.0, gained - lost + half)
    )
    effect = interval.estimate / float(differences.std(ddof=1)) if varies(differences) else None
    return Test("mcnemar", p, interval, effect)


def compare_pair(
    a: Runs, b: Runs, name: str, level: float, seeded: bool
) -> tuple[Test | None, Test | None, Test | None]:
    """The tests over seeds, over items and over both. Each is None where the scores cannot support it."""
    shared = ~np.isnan(a.by_item + b.by_item)
    paired = shared.sum() >= 2
    if paired:
        a, b = Runs(a.scores[:, shared]), Runs(b.scores[:, shared])
        differences = a.item_means - b.item_means
        if a.right_or_wrong and b.right_or_wrong:
            over_items: Test | None = mcnemar_test(differences, level)
        elif name in ("welch", "mann-whitney") and not seeded:
            over_items = unpaired_test(a.item_means, b.item_means, name, level)
        else:
            over_items = paired_test(differences, name, level)
        item_noise = [error_variance(differences)]
    else:
        over_items = unpaired_test(a.item_means, b.item_means, name, level)
        item_noise = [error_variance(a.item_means), error_variance(b.item_means)]

    noisy = [runs for runs in (a, b) if varies(runs.seed_means)]
    over_seeds = None
    # A system with no variance over seeds makes that test meaningless, unless seeds are all there is.
    if len(noisy) == 2 or (noisy and over_items is None):
        if name in ("paired-t", "wilcoxon"):
            over_seeds = paired_test(present(a.by_seed - b.by_seed), name, level)
            if over_seeds is None:
                raise InputError(f"{name} pairs runs by seed, and these systems share fewer than two seeds")
        else:
            over_seeds = unpaired_test(a.seed_means, b.seed_means, name, level)
    if not noisy or over_items is None:
        return over_seeds, over_items, None

    seed_noise = [error_variance(runs.seed_means) for runs in noisy]
    shared_noise = [runs.shared_noise for runs in noisy]
    if over_seeds and name in ("paired-t", "wilcoxon") and paired:
        gaps = Runs(a.scores - b.scores)
        seed_noise, shared_noise = [error_variance(gaps.seed_means)], [gaps.shared_noise]
    # Both variances contain the seed-by-item noise, so it is subtracted once. The combined error is never
    # taken to be less than either one alone.
    combined = pooled_error(seed_noise + item_noise, shared_noise)
    error, df = max(combined, pooled_error(seed_noise, []), pooled_error(item_noise, []))
    if error == 0:
        return over_seeds, over_items, None
    difference = over_items.difference.estimate
    return over_seeds, over_items, _t_test("seeds and items", difference, error, df, level, None)
