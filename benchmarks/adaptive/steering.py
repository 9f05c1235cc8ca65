"""What bad history costs, and what a parent, hints and pairing save. Children and hints are simulated."""

import numpy as np

import faqserve
from benchmarks.adaptive.banks import parser, real_bank, row
from benchmarks.adaptive.label_ratios import random_sample_stops
from benchmarks.adaptive.trials import covers, flipped, gains
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.splitting import split_bank

RUNS = 120


def cycle(models, runs=RUNS):
    return [models[run % len(models)] for run in range(runs)]


def as_hints(bank, guesses):
    return dict(zip(bank.question_positions, guesses.tolist(), strict=True))


def costs(name, split, fitted, blank, random):
    """Gains at a 10 % budget. The last three are parts of the gain without the wrong parent or the hints."""
    bank, models, budget = split.history, cycle(split.scores), [round(0.1 * len(split.history.questions))]

    def gain(fit, pairs):
        return gains(fit, pairs, budget)[0, 0]

    plain, unfitted = (gain(fit, [(scores, {}) for scores in models]) for fit in (fitted, blank))
    parents = [(scores, {"parent": bank.rows[random.integers(len(bank.rows))].name}) for scores in models]
    useless = [(scores, {"hints": as_hints(bank, random.permutation(scores))}) for scores in models]
    shuffled = gain(fitted, [(random.permutation(scores), {}) for scores in models])
    row(
        name,
        shuffled,
        unfitted,
        gain(fitted, parents) / plain,
        gain(fitted, useless) / plain,
        gain(blank, useless) / unfitted,
    )


def parent(split, fitted, random, width=0.05):
    bank = split.history
    budget = round(0.1 * len(bank.questions))
    for share in (0.02, 0.05, 0.1):
        rows = random.integers(len(bank.rows), size=2 * RUNS).tolist()
        children = [(flipped(bank.dense_row(i), share, random), {"parent": bank.rows[i].name}) for i in rows]
        gain, width_gain = gains(fitted, children, [budget, 300])
        ours, theirs = [], []
        # A stream of its own, so that these runs do not decide which children come next.
        seeds = np.random.default_rng([1, round(100 * share)])
        for scores, settings in children:
            replay = Replay(
                faqserve.Session(fitted, width=width, seed=int(seeds.integers(2**48)), **settings), scores
            )
            replay.run()
            ours.append(replay.session.result.labels)
            theirs.append(random_sample_stops(scores, width, seeds, runs=20).mean())
        row(
            f"child that differs on {share:.0%}",
            f"for width {width}",
            f"{np.mean(ours) / len(bank.questions):.1%} of a full run",
            "label ratio",
            float(np.mean(theirs) / np.mean(ours)),
            f"gain at {budget} labels",
            gain[0],
            "width gain at 300",
            width_gain[1],
        )


def series(split, fitted, random, steps=8, width=0.05):
    """Each checkpoint differs from the last on 2 % of answers, and the first is a held-out model."""
    labels, hits = np.zeros((2, steps)), []
    starts = cycle(split.scores, 40)
    for scores in starts:
        previous = None
        for step in range(steps):
            for chained, named in enumerate((None, previous)):
                replay = Replay(
                    faqserve.Session(fitted, width=width, parent=named, seed=int(random.integers(2**48))),
                    scores,
                )
                replay.run(lag=0.05)
                labels[chained, step] += replay.session.result.scored / len(starts)
            result = replay.session.result
            hits.append(covers(result.low, result.high, replay.truth))
            previous, scores = replay.session, flipped(scores, 0.02, random)
    row(f"labels for width {width}, no parent", labels[0].round().astype(int))
    row(
        "each the parent of the next",
        labels[1].round().astype(int),
        f"coverage {np.mean(hits):.1%} of {len(hits)}",
    )


def hints(split, blank, random, width=0.06):
    """Both sides stop at the first width that is narrow enough, from 30 labels on."""
    from ppi_py import ppi_mean_ci

    ours, theirs = [], []
    for scores in cycle(split.scores):
        guesses = flipped(scores, 0.1, random)
        session = faqserve.Session(
            blank, width=width, hints=as_hints(blank.bank, guesses), seed=int(random.integers(2**48))
        )
        replay = Replay(session, scores)
        replay.run()
        ours.append((session.result.labels, covers(session.result.low, session.result.high, replay.truth)))
        order = random.permutation(len(scores))
        for count in range(30, len(scores) + 5, 5):
            # Giving it the hints of the whole bank as the unlabelled set is its narrower choice.
            low, high = np.ravel(
                ppi_mean_ci(scores[order[:count]], guesses[order[:count]], guesses, alpha=0.05)
            )
            if high - low <= width:
                break
        theirs.append((min(count, len(scores)), covers(low, high, replay.truth)))
    for name, runs in (("faqserve", ours), ("ppi-python", theirs)):
        labels, coverage = np.mean(runs, axis=0)
        row(f"{name}, width {width}", round(labels), f"coverage {coverage:.1%} of {len(runs)}")


def pairing(split, fitted, random, width=0.06):
    """Model calls for one width of the difference. Two sessions each need that width over √2."""
    for name, share in (("differ on 5 %", 0.05), ("differ on 15 %", 0.15), ("unrelated", None)):
        paired, apart, hits = [], [], []
        for first in cycle(split.scores):
            second = (
                flipped(first, share, random) if share else split.scores[random.integers(len(split.scores))]
            )
            seeds = random.integers(2**48, size=3).tolist()
            replays = [
                Replay(
                    faqserve.Session(fitted, width=width, baseline="second", seed=seeds[0]), first, second
                ),
                Replay(faqserve.Session(fitted, width=width / np.sqrt(2), seed=seeds[1]), first),
                Replay(faqserve.Session(fitted, width=width / np.sqrt(2), seed=seeds[2]), second),
            ]
            for replay in replays:
                replay.run(lag=0.05)
            together, *alone = (replay.session.result for replay in replays)
            paired.append(2 * together.labels)
            apart.append(sum(result.labels for result in alone))
            hits.append(covers(together.low, together.high, replays[0].truth))
        row(
            name,
            "paired",
            round(np.mean(paired)),
            "two sessions",
            round(np.mean(apart)),
            f"coverage {np.mean(hits):.1%} of {len(hits)}",
        )


def main():
    options = parser(__doc__)
    options.add_argument("--parts", default="costs,parent,series,hints,pairing")
    arguments = options.parse_args()
    parts = arguments.parts.split(",")

    def prepared(name):
        split = split_bank(real_bank(arguments, name))
        return split, faqserve.fit(split.history), faqserve.fit(split.history.with_rows([]))

    if "costs" in parts:
        row("Bank", "Shuffled", "No history", "Wrong parent", "Useless hints", "Useless hints, no history")
        for name in arguments.banks:
            costs(name, *prepared(name), np.random.default_rng(0))
    split, fitted, blank = prepared("arc-challenge")
    for measure, fit in ((parent, fitted), (series, fitted), (hints, blank), (pairing, fitted)):
        if measure.__name__ in parts:
            measure(split, fit, np.random.default_rng(0))
    if "hints" in parts:
        split, _, blank = prepared("mmlu-pro")
        hints(split, blank, np.random.default_rng(0))


if __name__ == "__main__":
    main()
