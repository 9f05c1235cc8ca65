"""How well the clusters predict results that they have not seen, beside simpler models."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from faqserve.analyses.columns import Codes, Floats
from faqserve.analyses.dependence.posterior import Posterior, Prior
from faqserve.analyses.dependence.tree import Tree

FOLDS = 5
_NEGLIGIBLE = 1e-10

_Split = tuple[Floats, Floats]
"""The successes and the trials that are held out, for each prompt."""


@dataclass(frozen=True)
class HeldOut:
    """How well one model predicted results that were held out."""

    held_out: str
    """`prompts`, a fifth at a time, or `runs`, half of each prompt's at a time."""
    model: str
    mae: float
    """The mean absolute error of the predicted success rate."""
    elpd: float
    """The log predictive probability of all held-out results. Higher is better."""
    elpd_difference: float
    """This model's ELPD less that of the clusters."""
    elpd_difference_error: float
    """The standard error of that difference."""


def validate(
    tree: Tree,
    successes: Floats,
    trials: Floats,
    labels: Codes | None,
    prior: Prior,
    rng: np.random.Generator,
) -> list[HeldOut]:
    """Hold results out in turn, and score the predictions of the clusters and of simpler models."""
    schemes = {"prompts": list(_prompt_folds(successes, trials, rng))}
    if np.median(trials) >= 2:
        half = trials // 2
        wins, losses = successes.astype(np.int64), (trials - successes).astype(np.int64)
        drawn = rng.hypergeometric(wins, losses, half.astype(np.int64)).astype(np.float64)
        schemes["runs"] = [(drawn, half), (successes - drawn, trials - half)]
    partitions = {
        "one cluster": np.zeros(tree.size, dtype=np.int64),
        "every prompt alone": np.arange(tree.size),
    }
    if labels is not None:
        partitions["known labels"] = labels

    results = []
    for scheme, splits in schemes.items():
        errors: dict[str, list[Floats]] = {}
        logs: dict[str, Floats] = {}
        for x, m in splits:
            seen_x, seen_m = successes - x, trials - m
            # Half a result either way keeps the naive rate off 0 and 1, where a miss would be impossible.
            naive = np.clip(seen_x.sum(), 0.5, max(seen_m.sum() - 0.5, 0.5)) / max(seen_m.sum(), 1)
            predictions = {
                "clusters": _predict(Posterior(tree, seen_x, seen_m, prior), x, m),
                "naive mean": (np.full(tree.size, naive), stats.binom.logpmf(x, m, naive)),
            }
            for name, codes in partitions.items():
                alpha = prior.successes + np.bincount(codes, seen_x)[codes]
                beta = prior.failures + np.bincount(codes, seen_m - seen_x)[codes]
                predictions[name] = alpha / (alpha + beta), _log_predictive(x, m, alpha, beta)
            for name, (rates, log) in predictions.items():
                errors.setdefault(name, []).append(np.abs(rates[m > 0] - x[m > 0] / m[m > 0]))
                logs[name] = logs.get(name, 0.0) + np.where(m > 0, log, 0.0)
        for name, log in logs.items():
            gap = log - logs["clusters"]
            error = float(np.sqrt(len(gap) * gap.var(ddof=1)))
            mae = float(np.concatenate(errors[name]).mean())
            results.append(HeldOut(scheme, name, mae, float(log.sum()), float(gap.sum()), error))
    return results


def _prompt_folds(successes: Floats, trials: Floats, rng: np.random.Generator) -> Iterator[_Split]:
    """The tree comes from the texts alone, so held-out prompts keep their place in it."""
    folds = rng.permutation(len(trials)) % FOLDS
    for fold in range(FOLDS):
        yield successes * (folds == fold), trials * (folds == fold)


def _log_predictive(x: Floats, m: Floats, alpha: Floats | float, beta: Floats | float) -> Floats:
    ways = -np.log1p(m) - special.betaln(x + 1, m - x + 1)
    return np.asarray(ways + special.betaln(alpha + x, beta + m - x) - special.betaln(alpha, beta))


def _predict(posterior: Posterior, x: Floats, m: Floats) -> tuple[Floats, Floats]:
    """Each prompt's expected rate and log predictive probability, averaged over S."""
    tree = posterior.tree
    rates, logs = np.zeros(tree.size), np.full(tree.size, -np.inf)
    chances = tree.node_probabilities(posterior.probabilities)
    for node in np.flatnonzero(chances > _NEGLIGIBLE):
        members = tree.members(int(node))
        if len(members := members[m[members] > 0]):
            alpha, beta = posterior.alpha[node], posterior.beta[node]
            rates[members] += chances[node] * alpha / (alpha + beta)
            log = np.log(chances[node]) + _log_predictive(x[members], m[members], alpha, beta)
            logs[members] = np.logaddexp(logs[members], log)
    return rates, logs
