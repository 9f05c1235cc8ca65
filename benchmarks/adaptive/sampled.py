"""Models that sample, simulated by coins with real rates: coverage, gains over equal epochs, and gates."""

import numpy as np

from benchmarks.adaptive.banks import held_out, parser, row
from benchmarks.adaptive.sampling_models import SAMPLED_KINDS, hostile_rates, run_sampled
from benchmarks.adaptive.trials import covers
from faqserve.banks.bank import HistoryRow
from faqserve.banks.merging import append_rows
from faqserve.banks.noise import Noise, standard_error

WIDTHS = {"aime2024": 0.1, "math500": 0.04}
EPOCHS = (4, 16)
LOSS = 0.12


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


def gates(name, fitted, models, runs):
    """As `--not-worse-than` one sampled run, with a margin of 0.01. A worse model's rates are scaled."""
    models, bank = models[models.mean(axis=1) > LOSS], fitted.bank
    shares = np.full(models.shape[1], 1 / models.shape[1])
    for loss in (0, LOSS):
        verdicts, calls = [], []
        for run in range(runs):
            random, rates = np.random.default_rng(run), models[run % len(models)]
            earlier = 1.0 * (random.random(len(rates)) < rates)
            scores = dict(zip(bank.question_positions, earlier, strict=True))
            variances = Noise(append_rows(bank, [(HistoryRow("reference"), scores)])).variances(
                len(bank.rows), 1
            )
            bar = {
                "threshold": max(earlier.mean() - 0.01, 1e-9),
                "threshold_error": standard_error(variances, shares, 1),
            }
            result = run_sampled(fitted, rates * (1 - loss / rates.mean()), random, **bar).result
            verdicts.append(result.verdict)
            calls.append(result.scored)
        shown = [f"{100 * verdicts.count(one) / runs:.1f}" for one in ("below", None, "above")]
        row(name, f"gate, {loss:g} worse: fails / undecided / passes", shown, f"{np.mean(calls):.0f} calls")


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=1000)
    options.add_argument("--parts", default="real,hostile,gates")
    options.set_defaults(banks=list(WIDTHS))
    arguments = options.parse_args()
    row("Bank", "Run", "Coverage: fixed / anytime", "Width gain over equal epochs: true error / own interval")
    for name in arguments.banks:
        for part in (real, hostile, gates):
            if part.__name__ in arguments.parts.split(","):
                part(name, *held_out(arguments, f"rates/{name}"), arguments.runs)


if __name__ == "__main__":
    main()
