"""Coverage of further metrics, of groups, and of runs that are extended only if a bar was not cleared."""

from dataclasses import replace

import numpy as np

import faqserve
from benchmarks.adaptive.banks import held_out, parser, row
from benchmarks.adaptive.trials import covers
from benchmarks.adaptive.verdicts import replay_on
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.splitting import split_bank


def metric_trial(fitted, scores, seed, batch=8, **settings):
    """Each simulated metric's interval and truth: a mean that differs on a fifth, and a ratio as IFEval's."""
    random, positions = np.random.default_rng(seed), fitted.bank.question_positions
    second = np.where(random.random(len(scores)) < 0.2, 1 - scores, scores)
    wholes = random.integers(1, 4, len(scores))
    parts = np.where(scores == 1, wholes, random.binomial(wholes - 1, 0.6))

    def score(question):
        at = positions[question]
        return faqserve.Observation(
            scores[at], metrics={"second": second[at], "ratio": [parts[at], wholes[at]]}
        )

    declared = {"second": {}, "ratio": {"most": 3}}
    found = faqserve.evaluate(fitted, score, metrics=declared, seed=seed, batch=batch, **settings).metrics
    return {"second": (found["second"], second.mean()), "ratio": (found["ratio"], parts.sum() / wholes.sum())}


def extended_unless_cleared(fitted, scores, seed, offset, first, *further):
    """The bar lies `offset` over the true score."""
    replay = Replay(faqserve.Session(fitted, seed=seed, **first), scores)
    replay.run(lag=0.2)
    for limits in further:
        if replay.session.result.low > scores.mean() + offset or replay.session.log.estimator.exhausted:
            break
        replay.session.extend(**limits)
        replay.run(lag=0.2)
    return replay.session.result


def percent(hits):
    return f"{100 * np.mean(hits):.1f}"


def extensions(arguments):
    row("Bank", "Widths", "Bar less the truth", "Extended, %", "Coverage", "Cleared the bar, %")
    for name in ("arc-challenge", "legalbench"):
        fitted, models = held_out(arguments, f"banks/{name}")
        runs = [models[run % len(models)] for run in range(arguments.runs)]
        for widths, offset in (((0.12, 0.06), 0), ((0.12, 0.06), -0.04), ((0.16, 0.11, 0.08, 0.06), 0)):
            limits = [{"width": width} for width in widths]
            found = [
                (extended_unless_cleared(fitted, one, n, offset, *limits), one.mean())
                for n, one in enumerate(runs)
            ]
            row(
                name,
                widths,
                f"{offset:g}",
                percent([bool(one.earlier) for one, _ in found]),
                percent([covers(one.low, one.high, truth) for one, truth in found]),
                percent([one.low > truth + offset for one, truth in found]),
            )


def metrics(arguments):
    fitted, models = held_out(arguments, "banks/ifeval")
    row("Simulated metric on ifeval", "Labels", "Coverage", "Width")
    for budget in (40, 150):
        trials = [
            metric_trial(fitted, models[n % len(models)], n, budget=budget) for n in range(arguments.runs)
        ]
        for name in ("second", "ratio"):
            own = [trial[name] for trial in trials]
            hits = [covers(one.low, one.high, truth) for one, truth in own]
            row(name, budget, percent(hits), f"{np.mean([one.width for one, _ in own]):.3f}")


def groups(arguments):
    questions = arguments.data / "banks" / "mmlu-pro-questions.parquet"
    split = split_bank(faqserve.read_bank(arguments.data / "banks" / "mmlu-pro.csv.gz", questions=questions))
    bank = replace(split.history, questions=tuple(replace(one, text=None) for one in split.history.questions))
    fitted = faqserve.fit(bank)
    row("Labels for the groups of mmlu-pro", "Coverage", "Width", "Mean error")
    for budget in (150, 600):
        found = []
        for run in range(arguments.runs // 10):
            scores = split.scores[run % len(split.scores)]
            replay = replay_on(fitted, scores, budget=budget, seed=run)
            replay.run(lag=0.2)
            for number, group in enumerate(replay.session.result.groups):
                found.append((group, scores[bank.group_numbers == number].mean()))
        errors = [group.estimate - truth for group, truth in found if group.labels]
        row(
            budget,
            percent([covers(group.low, group.high, truth) for group, truth in found]),
            f"{np.mean([group.high - group.low for group, _ in found]):.3f}",
            f"{np.mean(errors):.4f} ± {np.std(errors) / np.sqrt(len(errors)):.4f}",
        )


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=3000)
    options.add_argument("--parts", default="extensions,metrics,groups")
    arguments = options.parse_args()
    for part in (extensions, metrics, groups):
        if part.__name__ in arguments.parts:
            part(arguments)


if __name__ == "__main__":
    main()
