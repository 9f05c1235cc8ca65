"""Races of held-out arc-challenge models, beside banditeval's two methods at the same calls."""

import time

import numpy as np

from benchmarks.adaptive.banks import held_out, parser, row
from faqserve.adaptive.backtesting.studies import field_of, replay_race

TOLERANCE, FIELD = 0.01, 8
BUDGETS = (0.05, 0.1)


def bandit_regrets(scores, budgets, low_rank, seed):
    """Of banditeval's choice at each of these rising numbers of calls, with its default settings."""
    import torch
    from banditeval import bandits

    torch.manual_seed(seed)
    step = bandits.upper_confidence_bound_exploration
    step = bandits.upper_confidence_bound_exploration_low_rank_factorization if low_rank else step
    truth, means = torch.tensor(scores, dtype=torch.float32), scores.mean(axis=1)
    seen, regrets = torch.full(truth.shape, torch.nan), []
    for calls in budgets:
        while (left := calls - int((~seen.isnan()).sum())) > 0:
            models, questions = step(seen, batch_size=min(32, left))
            seen[models, questions] = truth[models, questions]
        # While the low-rank method warms up it has no estimates of its own.
        _, own = step(seen, return_mus=True) if seen.isnan().any() else (None, None)
        chosen = int((seen.nanmean(dim=1) if own is None else own).nan_to_num(-1).argmax())
        regrets.append(means.max() - means[chosen])
    return regrets


def right(regrets):
    return f"{100 * np.mean(np.less_equal(regrets, TOLERANCE + 1e-9)):.1f}"


def report(name, runs, *more):
    shares = [100 * run.choice.share_of_full_run for run in runs]
    share = f"{np.mean(shares):.1f} ± {np.std(shares) / np.sqrt(len(runs)):.1f}"
    loads = f"{np.mean([run.loads for run in runs]):.0f}"
    row(name, len(runs), share, loads, right([run.regret for run in runs]), *more)


def real(fitted, models, runs, low_rank_runs):
    for name, neighbours in (("Any eight", False), ("Eight neighbours", True)):
        fields = [field_of(models, FIELD, neighbours, seed) for seed in range(runs)]
        budgets = [round(share * fields[0].size) for share in BUDGETS]
        ours = [
            [replay_race(fitted, field, seed=seed, budget=budget) for seed, field in enumerate(fields)]
            for budget in (*budgets, None)
        ]
        for place, own in enumerate(ours):
            theirs = [
                right(
                    [bandit_regrets(fields[n], [own[n].choice.calls], low_rank, n)[0] for n in range(count)]
                )
                for low_rank, count in ((False, runs), (True, low_rank_runs))
            ]
            report(f"{name}, {'a budget' if place < len(budgets) else 'until decided'}", own, theirs)


def with_flips(scores, gained, lost, random):
    """A simulated variant, which mends and breaks exactly so many answers."""
    variant = scores.copy()
    variant[random.permutation(np.flatnonzero(scores == 0))[:gained]] = 1
    variant[random.permutation(np.flatnonzero(scores == 1))[:lost]] = 0
    return variant


def simulated(fitted, models, runs):
    questions, models = models.shape[1], models[abs(models.mean(axis=1) - 0.5) < 0.3]
    flips, behind = questions // 20, int(TOLERANCE * questions) + 1
    found = []
    for seed in range(runs):
        random, base = np.random.default_rng(seed), models[seed % len(models)]
        field = [with_flips(base, flips, flips + behind * (place > 0), random) for place in range(FIELD)]
        found.append(replay_race(fitted, random.permutation(field), seed=seed))
    report("Seven just over the tolerance behind (simulated)", found)
    found, start = [], time.process_time()
    for seed in range(count := max(runs // 20, 1)):
        random, base = np.random.default_rng(seed), models[seed % len(models)]
        losses = (flips + random.normal(0, 0.02 * questions, 100)).clip(0).astype(int)
        found.append(
            replay_race(fitted, np.array([with_flips(base, flips, n, random) for n in losses]), seed=seed)
        )
    report("100 prompts (simulated)", found, f"{(time.process_time() - start) / count:.0f} CPU seconds each")


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=200)
    options.add_argument("--low-rank-runs", type=int, default=50)
    options.add_argument("--parts", default="real,simulated")
    arguments = options.parse_args()
    fitted, models = held_out(arguments, "banks/arc-challenge")
    row(
        "Field",
        "Races",
        "Share of the full runs, %",
        "Loads",
        "Right, %",
        "banditeval right: UCB-E / low rank",
    )
    if "real" in arguments.parts:
        real(fitted, models, arguments.runs, arguments.low_rank_runs)
    if "simulated" in arguments.parts:
        simulated(fitted, models, arguments.runs)


if __name__ == "__main__":
    main()
