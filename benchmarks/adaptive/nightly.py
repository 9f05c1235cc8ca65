"""Gates against a run that asked only part of the bank: real models, and simulated children of theirs."""

from collections import Counter

import numpy as np
from joblib import Parallel, delayed

import faqserve
from benchmarks.adaptive.banks import held_out, parser, row
from benchmarks.adaptive.trials import covers

REFERENCE_DRAWS, FLIPS = 470, 0.03
CASES = ((0.04, 0.0), (0.03, 0.0), (0.03, 0.029), (0.03, 0.031), (0.03, 0.08))
"""Each is a margin, and what the child has lost."""


def child_of(scores, lost, random, flips=FLIPS):
    """A simulated child with as many answers turned right as wrong, and then a share `lost` turned wrong."""
    right, wrong = (random.permutation(np.flatnonzero(scores == value)) for value in (1, 0))
    each = min(round(flips * len(scores) / 2), len(wrong))
    child = scores.copy()
    child[wrong[:each]], child[right[: each + round(lost * len(scores))]] = 1, 0
    return child


def finished(fitted, scores, random, batch=1, **settings):
    session = faqserve.Session(fitted, seed=int(random.integers(2**48)), **settings)
    positions = fitted.bank.question_positions
    session.run(lambda question: scores[positions[question]], batch=batch)
    return session


def one_reference(fitted, scores, run, kind):
    """For each case: the outcome, the calls, whether the interval covers, and whether the run was warned."""
    random = np.random.default_rng([run, 26])
    first = {"series": True, "margin": 0.04} if kind == "first night" else {}
    reference, found = finished(fitted, scores, random, batch=16, budget=REFERENCE_DRAWS, **first), []
    for margin, lost in CASES:
        child = child_of(scores, lost, random)
        gate = finished(fitted, child, random, reference=reference, margin=margin)
        [compared] = gate.result.comparisons
        covered = covers(compared.low, compared.high, child.mean() - scores.mean())
        found.append((compared.gate, gate.result.scored, covered, gate.settings.outlook is not None))
    return found


def references(arguments):
    fitted, models = held_out(arguments, "banks/arc-challenge")
    row("Reference", "Margin", "Lost", "Passed", "Failed", "Calls", "Coverage", "Warned")
    for kind in ("adaptive", "first night"):
        runs = (
            delayed(one_reference)(fitted, models[run % len(models)], run, kind)
            for run in range(arguments.runs)
        )
        for (margin, lost), found in zip(
            CASES, zip(*Parallel(arguments.workers)(runs), strict=True), strict=True
        ):
            gates, calls, covered, warned = zip(*found, strict=True)
            shares = [100 * gates.count(gate) / len(gates) for gate in ("pass", "fail")]
            passed, failed, *others = (
                f"{share:.1f} %" for share in (*shares, *100 * np.mean([covered, warned], 1))
            )
            row(kind, margin, str(lost), passed, failed, round(np.mean(calls)), *others)


def one_series(fitted, scores, run, nights, margin, flips):
    """Each night's model differs from the last one's by `flips`, and is no worse."""
    random, outcomes, calls = np.random.default_rng([run, 27]), Counter(), []
    last = finished(fitted, scores, random, batch=64, series=True, margin=margin)
    for _ in range(nights):
        child = child_of(scores, 0, random, flips)
        night = finished(fitted, child, random, batch=64, series=True, margin=margin, reference=last)
        outcomes[gate := night.result.comparisons[0].gate] += 1
        calls.append(night.result.scored / len(scores))
        if gate == "pass":
            last, scores = night, child
    return outcomes, calls


def series(arguments):
    row("Bank", "Margin", "Flips", "Passed", "Failed", "Calls, of a full run: first and last night")
    for name in ("arc-challenge", "legalbench", "mmlu-pro"):
        fitted, models = held_out(arguments, f"banks/{name}")
        for margin, flips in ((0.05, 0.03), (0.03, 0.03), (0.05, 0.08)):
            runs = (
                delayed(one_series)(fitted, np.nan_to_num(models[run % len(models)]), run, 30, margin, flips)
                for run in range(arguments.series)
            )
            outcomes, calls = zip(*Parallel(arguments.workers)(runs), strict=True)
            total = sum(outcomes, Counter())
            shares = (f"{100 * total[gate] / total.total():.1f} %" for gate in ("pass", "fail"))
            row(name, margin, flips, *shares, np.mean(calls, axis=0)[[0, -1]])


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=1000)
    options.add_argument("--series", type=int, default=20)
    options.add_argument("--parts", type=lambda names: names.split(","), default=["references", "series"])
    arguments = options.parse_args()
    for part in arguments.parts:
        {"references": references, "series": series}[part](arguments)


if __name__ == "__main__":
    main()
