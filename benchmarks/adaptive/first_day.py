"""What a public history saves a user who has none: real rows of other publishers, on a bank that borrows.

Set FAQSERVE_MIRROR if the sources cannot be reached.
"""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import faqserve
from benchmarks.adaptive.banks import parser, row
from benchmarks.adaptive.label_ratios import random_sample_stops, relative_error
from benchmarks.adaptive.trials import covers
from faqserve.adaptive.arrays import sigmoid
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.splitting import with_questions
from faqserve.banks.bank import Bank, Cells, Question
from faqserve.banks.matching import match_questions
from faqserve.cli.run_server import own_server
from faqserve_client import Client

CASES = {
    "swebench-verified": ("swebench-verified", 0.08),
    "arc-challenge": ("arc-challenge", 0.05),
    "ifeval": ("leaderboard", 0.05),
    "gsm8k": ("gsm8k", 0.05),
}
AGENTS_WIDTH = CASES["swebench-verified"][1]


def first_day(data, name):
    questions = data / "first-day" / f"{name}-questions.jsonl.gz"
    bank = faqserve.read_bank(
        data / "first-day" / f"{name}.csv.gz", questions=questions if questions.exists() else None
    )
    scores = np.array([bank.dense_row(number) for number in range(len(bank.rows))])
    return bank.with_rows([]), scores[~np.isnan(scores).any(axis=1)]


def in_the_wrong_order(donor):
    order = np.random.default_rng(0).permutation(len(donor.questions))
    if donor.factors is not None:
        return replace(donor, factors=replace(donor.factors, questions=donor.factors.questions[order]))
    table = np.array([donor.dense_row(number)[order] for number in range(len(donor.rows))])
    return replace(donor, cells=Cells.from_dense(table))


def one_model(fitted, scores, width, number, repeats):
    random, runs = np.random.default_rng([0, number]), []
    for seed in random.integers(2**48, size=repeats).tolist():
        replay = Replay(faqserve.Session(fitted, width=width, seed=seed), scores)
        replay.run()
        result = replay.session.result
        runs.append(
            (result.labels, covers(result.low, result.high, replay.truth), result.history_helped or 0)
        )
    return runs, random_sample_stops(scores, width, random).mean()


def label_ratios(arguments):
    row(
        "Rows",
        "History",
        "Runs",
        "Width",
        "Labels",
        "At random",
        "Label ratio",
        "±",
        "Coverage",
        "Said to help",
    )
    for name in arguments.cases:
        (entry, width), (bank, models) = CASES[name], first_day(arguments.data, name)
        donor, repeats = faqserve.pull(entry), max(2, -(-arguments.runs // len(models)))
        for history, lent in {
            entry: donor,
            "in the wrong order": in_the_wrong_order(donor),
            "none": None,
        }.items():
            fitted = faqserve.fit(bank, donor=lent)
            measured = Parallel(arguments.workers)(
                delayed(one_model)(fitted, scores, width, number, repeats)
                for number, scores in enumerate(models)
            )
            runs, theirs = (np.array(part, dtype=float) for part in zip(*measured, strict=True))
            labels, held, helped = runs.transpose(2, 0, 1)
            ratio = theirs.mean() / labels.mean()
            row(
                *(f"{name}: {len(models)}", history, labels.size, width, f"{labels.mean():.1f}"),
                *(round(theirs.mean()), f"{ratio:.3f}", f"{ratio * relative_error(labels):.3f}"),
                *(f"{held.mean():.1%}", f"{helped.mean():.0%}"),
            )


def one_agent(fitted, scores, dollars, number, repeats):
    ids, runs = fitted.bank.question_positions, []
    for seed in np.random.default_rng([1, number]).integers(2**48, size=repeats).tolist():
        session, paid = faqserve.Session(fitted, width=AGENTS_WIDTH, waves=3, seed=seed), []
        while not session.finished:
            asked = session.ask(len(ids))
            paid += [ids[id] for id in asked]
            session.tell({id: scores[ids[id]] for id in asked})
        result = session.result
        reached, held = result.stop_reason != "waves", covers(result.low, result.high, scores.mean())
        runs.append((len(paid), dollars[paid].sum() / dollars.sum(), reached, held, result.high - result.low))
    return runs, random_sample_stops(scores, AGENTS_WIDTH, np.random.default_rng([2, number])).mean()


def agents_in_waves(arguments):
    """SWE-bench Verified in three waves, at each task's real cost."""
    files = (arguments.data / "first-day" / f"swebench-verified{part}.csv.gz" for part in ("", "-dollars"))
    scores, dollars = (pd.read_csv(file, index_col="model") for file in files)
    bank = Bank(tuple(map(Question, scores.columns)), (), Cells.from_rows([]))
    fitted = faqserve.fit(bank, donor=faqserve.pull("swebench-verified"))
    rows = zip(scores.to_numpy(float), dollars.loc[scores.index, scores.columns].to_numpy(), strict=True)
    measured = Parallel(arguments.workers)(
        delayed(one_agent)(fitted, *pair, number, -(-arguments.runs // len(scores)))
        for number, pair in enumerate(rows)
    )
    runs, theirs = (np.array(part, dtype=float) for part in zip(*measured, strict=True))
    calls, share, reached, held, width = runs.transpose(2, 0, 1)
    row(
        "Runs",
        "Tasks",
        "Dollars",
        "±",
        "Dearest agent",
        "At random",
        "Reached the width",
        "Widest",
        "Coverage",
    )
    row(
        *(
            calls.size,
            f"{calls.mean():.0f}",
            f"{share.mean():.1%}",
            f"{share.mean() * relative_error(share):.1%}",
        ),
        *(f"{share.mean(axis=1).max():.1%}", f"{theirs.mean() / scores.shape[1]:.1%}"),
        *(f"{reached.mean():.1%}", f"{width.max():.3f}", f"{held.mean():.1%}"),
    )


def whole_group(arguments):
    """Simulated: each model is coin flips from the factors, and is left out of the history that steers."""
    started = time.perf_counter()
    entry = faqserve.pull("leaderboard")
    pulled = time.perf_counter()
    tasks = np.array([question.id.split("_")[1].partition("/")[0] for question in entry.questions])
    banks = {
        task: replace(with_questions(entry, tasks == task), settings={}, factors=None)
        for task in dict.fromkeys(tasks)
    }
    random = np.random.default_rng(0)
    tested, others = np.split(random.permutation(entry.factors.models), [arguments.models])
    donor = replace(entry, factors=replace(entry.factors, models=others))
    suites = {"leaderboard": {task: faqserve.fit(bank, donor=donor) for task, bank in banks.items()}}
    print(f"pulled in {pulled - started:.1f} s, and all tasks fitted in {time.perf_counter() - pulled:.1f} s")
    suites["none"] = {task: faqserve.fit(bank) for task, bank in banks.items()}
    answers = random.random((len(tested), len(tasks))) < sigmoid(tested @ entry.factors.questions.T)
    row("History", "Models", "Calls", "Share of a full run", "Coverage")
    for history, suite in suites.items():
        runs = []
        for seed, scores in enumerate(answers):
            result = faqserve.evaluate_suite(
                suite, lambda task, id, own=scores: own[entry.question_positions[id]], width=0.02, seed=seed
            )
            truth = np.mean([scores[tasks == task].mean() for task in banks])
            runs.append((result.calls, covers(result.overall.low, result.overall.high, truth)))
        calls, held = np.mean(runs, axis=0)
        row(history, len(runs), round(calls), f"{calls / len(tasks):.1%}", f"{held:.0%}")


def from_the_cache(_):
    """On the server of `faqserve run`, until the pulled bank is fitted."""
    faqserve.pull("leaderboard")
    with TemporaryDirectory() as folder, own_server(None, Path(folder)) as own, Client(*own) as client:
        client.catalog()
        started = time.perf_counter()
        client.pull("leaderboard")
        print(f"leaderboard was ready in {time.perf_counter() - started:.1f} s")


def text_matches(arguments):
    """MMLU-Pro's questions in another order and under other ids, in a prompt with shuffled choices."""
    table = pd.read_parquet(arguments.data / "banks" / "mmlu-pro-questions.parquet")
    random = np.random.default_rng(0)

    def bank_of(name, prompt, label):
        order, questions = random.permutation(len(table)), []
        for text, options in zip(table["text"].iloc[order], table["options"].iloc[order], strict=True):
            shuffled = zip("ABCDEFGHIJ", random.permutation(list(options)), strict=False)
            choices = "\n".join(label.format(*choice) for choice in shuffled)
            questions.append(Question(f"{name}{len(questions)}", prompt.format(text, choices)))
        return Bank(tuple(questions), (), Cells.from_rows([])), table["text"].to_numpy()[order]

    ours, own_texts = bank_of("a", "Answer with a letter.\n\nQuestion: {}\n{}\nAnswer:", "{}. {}")
    row("Donor's texts", "Matched", "With another text", "CPU seconds")
    for kind, prompt in {
        "bare": "{}",
        "in another prompt": "Q: {}\nOptions:\n{}\nThink step by step.",
    }.items():
        (donor, texts), started = bank_of("b", prompt, "({}) {}"), time.process_time()
        places = match_questions(ours, donor).places
        wrong = (own_texts != texts[places])[places >= 0].sum()
        row(kind, f"{(places >= 0).sum()} of {len(table)}", wrong, f"{time.process_time() - started:.1f}")


def main():
    options = parser(__doc__)
    options.add_argument("--cases", type=lambda names: names.split(","), default=list(CASES))
    options.add_argument("--runs", type=int, default=400, help="at least this many for each row of the table")
    options.add_argument("--models", type=int, default=400, help="simulated ones, for the whole group")
    parts = {"ratios": label_ratios, "group": whole_group, "ready": from_the_cache, "matching": text_matches}
    parts["dollars"] = agents_in_waves
    options.add_argument("--parts", default=",".join(parts))
    arguments = options.parse_args()
    for part in arguments.parts.split(","):
        parts[part](arguments)


if __name__ == "__main__":
    main()
