"""Models that sample, simulated by coins with real rates: coverage, gains over equal epochs, and gates."""

import numpy as np

from benchmarks.adaptive.banks import held_out, parser, row
from benchmarks.adaptive.sampling_models import SAMPLED_KINDS, hostile_rates, run_sampled
from benchmarks.adaptive.trials import covers

WIDTHS = {"aime2024": 0.1, "math500": 0.04}
EPOCHS = (4, 16)


def results(fitted, models, runs, kinds=("real",), **settings):
    for run in range(runs):
        random = np.random.default_rng(run)
        rates = hostile_rates(kinds[run % len(kinds)], models[run // len(kinds) % len(models)], random)
        yield run_sampled(fitted, rates, random, **settings).result, rates


def coverage(found):
    hits = [
        (
            covers(result.low, result.high, rates.mean()),
            covers(result.anytime_low, result.anytime_high, rates.mean()),
        )
        for result, rates in found
    ]
    return [f"{100 * rate:.1f}" for rate in np.mean(hits, axis=0)]


def real(name, fitted, models, runs):
    row(name, "no stop rule", coverage(results(fitted, models, runs)))
    found = list(results(fitted, models, runs, width=WIDTHS[name], in_flight=64, slow_when_wrong=True))
    row(
        name,
        f"width {WIDTHS[name]}",
        coverage(found),
        f"{np.mean([one.scored for one, _ in found]):.0f} calls",
    )
    for epochs in EPOCHS:
        budget = epochs * models.shape[1]
        found = list(results(fitted, models, runs, budget=budget, in_flight=32))
        width = np.mean([result.width for result, _ in found])
        ideal = np.mean([2 * 1.96 * np.sqrt(np.mean(rates * (1 - rates)) / budget) for _, rates in found])
        equal = results(fitted, models, 4 * len(models), budget=budget, in_flight=32, method="random")
        gains = np.square([ideal, np.mean([result.width for result, _ in equal])]) / width**2
        row(name, f"{epochs} epochs", coverage(found), gains)


def hostile(name, fitted, models, runs):
    found = list(
        results(fitted, models, runs * len(SAMPLED_KINDS), SAMPLED_KINDS, budget=3 * models.shape[1])
    )
    for place, kind in enumerate(SAMPLED_KINDS):
        row(name, f"3 epochs, {kind}", coverage(found[place :: len(SAMPLED_KINDS)]))


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=1000)
    options.add_argument("--parts", default="real,hostile,gates")
    options.set_defaults(banks=list(WIDTHS))
    arguments = options.parse_args()
    row("Bank", "Run", "Coverage: fixed / anytime", "Width gain over equal epochs: true error / own interval")
    for name in arguments.banks:
        for part in (real, hostile):
            if part.__name__ in arguments.parts.split(","):
                part(name, *held_out(arguments, f"rates/{name}"), arguments.runs)


if __name__ == "__main__":
    main()
