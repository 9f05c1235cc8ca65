"""People's labels saved by judges' scores, on public data, beside ppi_py. The published labels are replayed.

Each file in `judged/` has a column `human`, and columns `judge` and `judge_NAME`. Its rows are one bank, with
no history and no groups.
"""

import argparse
import json
from itertools import combinations, cycle
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import hypergeom
from threadpoolctl import threadpool_limits

import faqserve
from benchmarks.adaptive.banks import bank_of, row
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.inference.random_sample import dispersion_in, labels_for_width
from faqserve.adaptive.sessions.revising import go_on_without
from faqserve.banks.bank import Bank, Cells, Question, Scale
from faqserve.service.label_copies import without_copies
from faqserve.service.label_items import Items

SCALES = {"openqa": (0, 1), "xstest": (0, 1), "politeness": (0, 1), "hanna": (1, 5), "pandalm": (0, 1)}
WIDTH, KNOWN, Z = 0.08, 150, 1.959964
CHOICES = {
    "at random": lambda human, judge: np.zeros(len(human)),
    "lowest labels": lambda human, judge: human,
    "judge furthest off": lambda human, judge: -np.abs(human - judge),
}
"""How the known labels are chosen: those for which this is least."""


def read(data, name):
    """People's labels and the judges' scores in [0, 1]. A mark off the scale is a gap, as in the product."""
    table, (low, high) = pd.read_csv(data / "judged" / f"{name}.csv.gz"), SCALES[name]
    human, judges = (
        (part.to_numpy(float) - low) / (high - low) for part in (table["human"], table.filter(like="judge"))
    )
    return human, np.where((judges < 0) | (judges > 1), np.nan, judges)


def filled(judges):
    return np.where(np.isnan(judges), np.nanmean(judges, axis=0), judges)


def hints_of(judges):
    return {f"q{j}": [None if np.isnan(one) else one for one in marks] for j, marks in enumerate(judges)}


def sessions(human, judges, seeds, choice=None, groups=None):
    """For each seed: the labels, a random sample's for that width, the error, and whether it was covered."""
    fitted, runs = faqserve.fit(bank_of(np.empty((0, len(human))), groups)), []
    settings = faqserve.Session(fitted, width=WIDTH, hints=hints_of(judges)).settings
    for seed in seeds:
        known = None
        if choice is not None:
            ties = np.random.default_rng(seed).random(len(human))
            chosen = np.lexsort([ties, CHOICES[choice](human, filled(judges)[:, 0])])[:KNOWN]
            known = {f"q{j}": float(human[j]) for j in chosen}
        session = faqserve.Session.from_settings(
            fitted, settings.model_copy(update={"seed": seed, "known": known})
        )
        Replay(session, human).run()
        result, truth = session.result, human.mean()
        runs.append(
            (result.scored, result.random_labels, result.estimate - truth, result.low <= truth <= result.high)
        )
    return runs


def many(arguments, human, judges, choice=None, groups=None):
    chunks = np.array_split(np.arange(arguments.runs), max(arguments.runs // 250, 1))
    jobs = (delayed(sessions)(human, judges, chunk.tolist(), choice, groups) for chunk in chunks)
    return np.concatenate(Parallel(arguments.workers)(jobs)).T


def ppi(human, guesses, counts):
    """ppi_py on random samples of these sizes: its mean width, error and coverage, and one more width.

    Its interval is about an endless population of such items. The last figure is the width that its own
    residuals would give for the mean of just these items, which is what a session estimates.
    """
    from ppi_py import ppi_mean_ci

    random, runs = np.random.default_rng(0), []
    for count in counts.astype(int):
        asked, rest = np.split(random.permutation(len(human)), [count])
        low, high = np.ravel(ppi_mean_ci(human[asked], guesses[asked], guesses[rest], alpha=0.05))
        slope = np.polyfit(guesses[asked], human[asked], 1)[0]
        spread = np.std(human[asked] - slope * guesses[asked])
        finite = 2 * Z * spread * np.sqrt(1 / count - 1 / len(human))
        runs.append((high - low, ((low + high) / 2 - human.mean()) ** 2, low <= human.mean() <= high, finite))
    width, square, coverage, finite = np.mean(runs, axis=0)
    return width, np.sqrt(square), coverage, finite


def hinted(arguments, name):
    human, judges = read(arguments.data, name)
    labels, random_labels, errors, covered = many(arguments, human, judges)
    dispersion = dispersion_in(np.full(len(human), 1 / len(human)), human)
    planned = labels_for_width(human.mean(), WIDTH, len(human), 0.95, dispersion)
    # ppi_py takes one prediction, so it gets the better of the first judge and the mean of all.
    guesses = (filled(judges)[:, 0], filled(judges).mean(axis=1))
    width, error, coverage, finite = min(ppi(human, one, labels) for one in guesses)
    row(
        *(
            name,
            len(human),
            round(labels.mean()),
            random_labels.mean() / labels.mean(),
            planned / labels.mean(),
        ),
        *(f"{covered.mean():.1%}", f"{np.sqrt(np.mean(errors**2)):.4f}"),
        *(f"{width:.3f}", f"{error:.4f}", f"{coverage:.1%}", f"{finite:.3f}"),
        *((width / WIDTH) ** 2, (width / finite) ** 2, (finite / WIDTH) ** 2),
    )


def by_system(arguments, name):
    """The system that gave each reply is its group, where the file names it."""
    systems = pd.read_csv(arguments.data / "judged" / f"{name}.csv.gz").get("system")
    if systems is not None:
        labels, random_labels, _, covered = many(arguments, *read(arguments.data, name), groups=list(systems))
        row(name, round(labels.mean()), random_labels.mean() / labels.mean(), f"{covered.mean():.1%}")


def with_known(arguments, name, choice):
    labels, _, errors, covered = many(arguments, *read(arguments.data, name), choice)
    row(name, choice, round(labels.mean()), f"{errors.mean():+.4f}", f"{covered.mean():.1%}")


def pairs(arguments):
    """Each two of xstest's systems in turn, with one in fifty of the pairs that differ skipped."""
    table = pd.read_csv(arguments.data / "judged" / "xstest.csv.gz")
    human, judged = (
        table.pivot(index="id", columns="system", values=name).T.to_numpy(float)
        for name in ("human", "judge")
    )
    fitted, runs = faqserve.fit(bank_of(np.empty((0, human.shape[1])))), []
    hints = [{f"q{j}": one for j, one in enumerate(marks.tolist()) if one == one} for marks in judged]
    for seed, (a, b) in zip(range(arguments.runs), cycle(combinations(range(len(human)), 2))):
        settings = {"baseline": "other", "hints": hints[a], "baseline_hints": hints[b], "width": 0.1}
        session, differences = faqserve.Session(fitted, seed=seed, **settings), human[a] - human[b]
        skips = np.flatnonzero(
            (differences != 0) & (np.random.default_rng(seed).random(len(differences)) < 0.02)
        )
        replay, skipped = Replay(session, human[a], human[b]), set()
        while not session.finished:
            [id] = session.ask()
            skipped.add(id) if int(id[1:]) in skips else replay.tell([id])
            go_on_without(session, skipped)
        result = session.result
        runs.append((result.scored, len(skipped), result.low <= differences.mean() <= result.high))
    labels, skips, coverage = np.mean(runs, axis=0)
    row("xstest's pairs, width 0.1", round(labels), skips, f"{coverage:.1%}")


def openqa_items(arguments):
    """openqa's rows with their texts, and each row's label by its id."""
    table = pd.read_csv(arguments.data / "judged" / "openqa.csv.gz")
    prompts = pd.read_csv(arguments.texts / "NQ301_human.tsv", sep="\t").groupby("id")["Question"].first()
    replies = {}
    for path in (arguments.texts / "model_outputs").glob("*.jsonl"):
        for line in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            reply = line["prediction"] if isinstance(line["prediction"], str) else line["prediction"][0]
            replies[path.stem.partition("_")[2], line["question"].rstrip("?").strip()] = reply
    questions = tuple(
        Question(f"q{j}", prompt, data={"reply": replies[system, prompt.rstrip("?").strip()]})
        for j, (system, prompt) in enumerate(zip(table["system"], table["id"].map(prompts), strict=True))
    )
    human, judges = read(arguments.data, "openqa")
    items = Items(["openqa"], questions, Scale(), ["judge", "judge_bem"], [hints_of(judges)], {})
    return items, {question.id: label for question, label in zip(questions, human, strict=True)}


def copies(arguments):
    """openqa as `faqserve label` takes it with its texts, where identical replies are graded once."""
    items, labels = openqa_items(arguments)
    human, items = np.array(list(labels.values())), without_copies(items)
    asked, runs = np.array([labels[question.id] for question in items.questions]), []
    fitted = faqserve.fit(Bank(items.questions, (), Cells.from_dense(np.empty((0, len(asked))))))
    for seed in range(arguments.runs):
        session = faqserve.Session(fitted, width=WIDTH, hints=items.hints[0], seed=seed)
        Replay(session, asked).run()
        runs.append((session.result.scored, session.result.low <= human.mean() <= session.result.high))
    (scored, coverage), planned = (
        np.mean(runs, axis=0),
        labels_for_width(human.mean(), WIDTH, len(human), 0.95),
    )
    # The expected number of different items among so many rows.
    distinct = sum(hypergeom.sf(0, len(human), round(one.weight), planned) for one in items.questions)
    row("openqa", len(asked), round(scored), planned / scored, distinct / scored, f"{coverage:.1%}")


def main():
    threadpool_limits(1)
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder with judged/")
    options.add_argument("--sets", type=lambda names: names.split(","), default=list(SCALES))
    options.add_argument("--parts", default="hints,groups,known,pairs,copies")
    options.add_argument("--texts", type=Path, help="for `copies`: the folder `data` of ehsk/OpenQA-eval")
    options.add_argument("--runs", type=int, default=3000)
    options.add_argument("--workers", type=int, default=-1)
    arguments = options.parse_args()
    if "hints" in arguments.parts:
        row(
            *("Data", "Items", "Labels", "Label ratio", "Against a planned sample", "Coverage", "Error"),
            *("ppi_py: width", "error", "coverage", "width if finite"),
            *("Gain over ppi_py", "from the finite population", "from the rest"),
        )
        for name in arguments.sets:
            hinted(arguments, name)
    if "groups" in arguments.parts:
        row("Data", "Labels", "Label ratio", "Coverage")
        for name in arguments.sets:
            by_system(arguments, name)
    if "known" in arguments.parts:
        row("Data", f"{KNOWN} known labels", "Further labels", "Mean error", "Coverage")
        for name in arguments.sets:
            for choice in CHOICES:
                with_known(arguments, name, choice)
    if "pairs" in arguments.parts:
        row("Data", "Labels", "Skipped", "Coverage")
        pairs(arguments)
    if "copies" in arguments.parts and arguments.texts:
        row("Data", "Different items", "Labels", "Label ratio", "If it too spares copies", "Coverage")
        copies(arguments)


if __name__ == "__main__":
    main()
