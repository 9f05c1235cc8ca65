"""Races of held-out arc-challenge models, beside banditeval's two methods at the same calls."""

import time

import numpy as np

import faqserve
from benchmarks.adaptive.banks import held_out, parser, row
from benchmarks.adaptive.study_clock import IN_FLIGHT, time_race, times_of
from faqserve.adaptive.backtesting.studies import field_of, replay_race
from faqserve.adaptive.holdout.clock import time_of_list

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
    loads = f"{np.mean([run.loads for run in runs]):.0f}, at most {max(run.loads for run in runs)}"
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


def variants(models, seed, behind):
    """Simulated relatives of one real model, which have each lost so many more answers than they gained."""
    models, flips = models[abs(models.mean(axis=1) - 0.5) < 0.3], models.shape[1] // 20
    random, base = np.random.default_rng(seed), models[seed % len(models)]
    return random.permutation([with_flips(base, flips, max(flips + lost, 0), random) for lost in behind])


def simulated(fitted, models, runs):
    behind = [0, *[int(TOLERANCE * models.shape[1]) + 1] * (FIELD - 1)]
    for name, load_calls in (("in turns", None), ("side by side", 0), ("one turn each", 10_000)):
        found = [
            replay_race(fitted, variants(models, seed, behind), seed=seed, load_calls=load_calls)
            for seed in range(runs)
        ]
        report(f"Seven just over the tolerance behind, {name} (simulated)", found)


def prompts(fitted, models, runs):
    found, start = [], time.process_time()
    for seed in range(runs):
        behind = np.random.default_rng([seed, 1]).normal(0, 0.02 * models.shape[1], 100).astype(int)
        found.append(replay_race(fitted, variants(models, seed, behind), seed=seed, load_calls=0))
    report("100 prompts (simulated)", found, f"{(time.process_time() - start) / runs:.0f} CPU seconds each")


def clock(fitted, models, runs):
    """Beside eight full runs, one after another. A load takes a minute, and a median call 10 s or 1 s."""
    row("Answering", "In flight", "Share of the calls, %", "Loads", "most", "Time", "longest", "Right, %")
    for name, load in (("Side by side", 0), ("In turns, 10 s", 6), ("In turns, 1 s", 60)):
        for in_flight in IN_FLIGHT:
            found = np.array(
                [
                    [timed(fitted, field_of(models, FIELD, near, n), n, in_flight, load) for n in range(runs)]
                    for near in (False, True)
                ]
            )
            (share, loads, usual, rights), (_, most, longest, _) = found.mean(axis=1).T, found.max(axis=1).T
            loading = [[f"{one:.0f}" for one in own] if load else "" for own in (loads, most)]
            row(
                name,
                in_flight,
                [f"{one:.1f}" for one in share],
                *loading,
                usual,
                longest,
                [f"{one:.0f}" for one in rights],
            )


def timed(fitted, field, seed, in_flight, load):
    rows = {str(place): scores for place, scores in enumerate(field)}
    race = faqserve.start_race(
        fitted, list(rows), seed=seed, concurrency=in_flight, load_calls=None if load else 0
    )
    run, means = time_race(race, rows, times := times_of(rows, seed), in_flight, load), field.mean(axis=1)
    full = sum(load + time_of_list(own, in_flight) for own in times.values())
    is_right = means.max() - means[int(race.result.best)] <= TOLERANCE + 1e-9
    return 100 * run.calls / field.size, run.loads, run.time / full, 100 * is_right


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=200)
    options.add_argument("--low-rank-runs", type=int, default=50)
    options.add_argument("--parts", default="real,simulated,prompts,clock")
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
    if "prompts" in arguments.parts:
        prompts(fitted, models, max(arguments.runs // 20, 1))
    if "clock" in arguments.parts:
        clock(fitted, models, arguments.runs)


if __name__ == "__main__":
    main()
