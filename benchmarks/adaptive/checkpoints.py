"""What a parent and its margins save on a real model's quantised copies, and on simulated children of it."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import faqserve
from benchmarks.adaptive.banks import bank_of, parser, row
from benchmarks.adaptive.trials import covers
from faqserve.banks.merging import with_margins

WIDTH = 0.02


def margins_by_bits(data):
    found = {}
    for bits, table in pd.read_csv(data / "quantised.csv.gz").groupby("bits"):
        choices = table.filter(like="choice").to_numpy(copy=True)
        gold = np.arange(len(table)), table["gold"].to_numpy()
        right, choices[gold] = choices[gold], np.nan
        found[bits] = right - np.nanmax(choices, axis=1)
    return found


def parent_fits(margins, groups=None):
    """A bank whose only row is the parent `m0`, without its margins and with them."""
    bank = bank_of((margins > 0)[None] * 1.0, groups)
    by_id = dict(zip(bank.question_positions, margins.tolist(), strict=True))
    return faqserve.fit(bank), faqserve.fit(with_margins(bank, {"m0": by_id}))


def session_of(fitted, margins, told=False, **settings):
    """A finished session of the model with these margins, which it tells too if `told`."""
    session, positions = faqserve.Session(fitted, **settings), fitted.bank.question_positions

    def score(id):
        margin = margins[positions[id]]
        return faqserve.Observation(float(margin > 0), margin=margin if told else None)

    session.run(score, batch=16)
    return session


def one_run(fitted, margins, seed, **settings):
    result, truth = session_of(fitted, margins, seed=seed, **settings).result, (margins > 0).mean()
    wrong = result.verdict == ("below" if truth > settings.get("threshold", 0) else "above")
    return result.scored, covers(result.low, result.high, truth), wrong


def measure(arguments, fitted, children, **settings):
    runs = Parallel(arguments.workers)(
        delayed(one_run)(fitted, child, seed, **settings) for seed, child in enumerate(children)
    )
    labels, held, wrong = np.array(runs, dtype=float).T
    error = labels.std(ddof=1) / np.sqrt(len(labels))
    verdicts = f", {wrong.sum():.0f} wrong" * bool(wrong.any())
    return f"{labels.mean():,.0f} ± {error:.0f} ({held.mean():.1%}{verdicts})"


def real_copies(arguments, margins):
    plain, knowing = parent_fits(margins[16])
    gate = {"threshold": float((margins[16] > 0).mean()) - 0.02}
    row("Labels (coverage)", "Random", "Parent", "Its margins", "And the child's")
    for title, bits, stop in (
        (f"6 bits, width {WIDTH}", 6, {"width": WIDTH}),
        ("6 bits, a gate 2 points under the parent", 6, gate),
        (f"4 bits, width {WIDTH}", 4, {"width": WIDTH}),
    ):
        children = [margins[bits]] * arguments.runs
        row(
            title,
            measure(arguments, plain, children[: arguments.runs // 10], method="random", **stop),
            measure(arguments, plain, children, parent="m0", **stop),
            measure(arguments, knowing, children, parent="m0", **stop),
            measure(arguments, knowing, children, parent="m0", told=True, **stop),
        )


def drifted(margins, scale, random):
    return margins + scale * random.standard_t(5, len(margins))


def broken_where_sure(margins, share, random):
    """Right answers with a margin above the median one become wrong, on this share of the bank."""
    sure = np.flatnonzero(margins > np.median(margins[margins > 0]))
    child = margins.copy()
    child[random.permutation(sure)[: round(share * len(margins))]] *= -1
    return child


def simulated_children(arguments, margins):
    plain, knowing = parent_fits(parent := margins[16])
    gate = {"threshold": float((parent > 0).mean()) - 0.02}
    random = np.random.default_rng(0)
    row("Simulated child", "Width, parent", "Width, margins", "And the child's", "Gate, margins")
    for scale, share in arguments.children:
        children = [
            broken_where_sure(drifted(parent, scale, random), share, random) for _ in range(arguments.runs)
        ]
        row(
            f"noise of {scale:g}, and {share:.1%} break where it was sure",
            measure(arguments, plain, children[: arguments.runs // 4], parent="m0", width=WIDTH),
            measure(arguments, knowing, children, parent="m0", width=WIDTH),
            measure(arguments, knowing, children, parent="m0", told=True, width=WIDTH),
            measure(arguments, knowing, children, parent="m0", told=True, **gate),
        )


def one_series(fitted, first, seed, wanders, told, whole, steps=8):
    """Each checkpoint moves on from the last, or strays from the first anew. The first has a full run."""
    random, parent, margins, runs = np.random.default_rng(seed), "m0", first, []
    for _ in range(steps):
        margins = drifted(margins if wanders else first, 0.3, random)
        session = session_of(fitted, margins, told, parent=parent, width=0.025, seed=seed)
        runs.append(
            (session.result.scored, covers(session.result.low, session.result.high, (margins > 0).mean()))
        )
        parent = session if whole else session.expected_scores()
    return runs[1:]


def series(arguments, margins):
    fits = parent_fits(margins[16])
    row("Simulated series", "Margins", "The last checkpoint alone", "All earlier ones")
    for wanders in (True, False):
        for told in (False, True):
            cells = []
            for whole in (False, True):
                runs = Parallel(arguments.workers)(
                    delayed(one_series)(fits[told], margins[16], seed, wanders, told, whole)
                    for seed in range(arguments.runs // 10)
                )
                labels, held = np.mean(runs, axis=(0, 1))
                cells.append(f"{labels:.0f} ({held:.1%})")
            row("moves on" if wanders else "strays and returns", "yes" if told else "no", *cells)


def one_report(fitted, parent, child, seed, **settings):
    """Whether each interval of the regression report covers, and how many subjects it flags as worse."""
    session = session_of(fitted, child, told=True, reference="m0", seed=seed, **settings)
    report, change = faqserve.flips(session), (child > 0) * 1.0 - (parent > 0)
    groups = fitted.bank.group_numbers
    shares = [(report.worse, (change < 0).mean()), (report.better, (change > 0).mean())]
    subjects = [
        covers(own.low, own.high, change[groups == n].mean()) for n, own in enumerate(report.subjects)
    ]
    raw = sum(flip.change == "worse" for flip in report.questions) / report.seen
    return [
        *(covers(own.low, own.high, truth) for own, truth in shares),
        all(subjects),
        report.subjects[0].flag == "worse",
        *(shares[0][1], report.worse.estimate, report.worse.width, raw, report.seen),
    ]


def reports(arguments, margins):
    """The subjects are simulated: every so-manieth question."""
    parent, random = margins[16], np.random.default_rng(0)
    gate = {"threshold": float((parent > 0).mean()) - 0.02}
    covered = ("Covers worse", "better", "all subjects")
    row(
        "Child",
        "Subjects",
        "Stop",
        *covered,
        "First flagged",
        "Got worse",
        "Estimate",
        "Width",
        "Raw",
        "Labels",
    )
    for subjects in (8, 57):
        groups = np.arange(len(parent)) % subjects
        fitted = parent_fits(parent, [f"s{number:02}" for number in groups])[1]
        lost = (groups == 0) & (margins[6] > 0) & (random.random(len(parent)) < 0.4)
        children = {
            "6 bits": margins[6],
            "4 bits": margins[4],
            "6 bits, first subject broken": np.where(lost, -5, margins[6]),
        }
        for title, child in children.items():
            for stop in ({"width": 0.03}, gate):
                runs = Parallel(arguments.workers)(
                    delayed(one_report)(fitted, parent, child, seed, **stop) for seed in range(arguments.runs)
                )
                *shares, labels = np.mean(runs, axis=0)
                row(title, subjects, *stop, *(f"{share:.1%}" for share in shares), f"{labels:,.0f}")


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=400)
    options.add_argument("--parts", default="real,simulated,series,reports")
    options.set_defaults(children=[(0.0, 0.005), (0.25, 0.0), (0.25, 0.01), (0.25, 0.025), (1.0, 0.0)])
    arguments = options.parse_args()
    parts = {"real": real_copies, "simulated": simulated_children, "series": series, "reports": reports}
    for part in arguments.parts.split(","):
        parts[part](arguments, margins_by_bits(arguments.data))


if __name__ == "__main__":
    main()
