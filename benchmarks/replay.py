"""Replays one real model of MMLU-Pro through a server and the client, while following the event stream.

    python benchmarks/replay.py DATA [--model NAME] [--seeds 5]

DATA holds banks/mmlu-pro.csv.gz and banks/mmlu-pro-questions.parquet. The model's row is left out of the
history, and the questions that it has no score for are left out of the bank.
"""

import argparse
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from serving import serving

from faqserve_client import Client, Question, Result

# The first held-out row of the standard split.
DEFAULT_ROW = 3


def replay(client: Client, answers: pd.Series, seed: int, width: float, concurrency: int) -> Result:
    def score(question: Question) -> float:
        # Answers come back out of order, as a real endpoint's do.
        time.sleep(random.Random(question.id).uniform(0, 0.1))
        return float(answers[question.id])

    session = client.create_session("mmlu-pro", str(answers.name), width=width, seed=seed)
    with ThreadPoolExecutor(1) as watcher:
        events = watcher.submit(list, session.events())
        try:
            result = client.evaluate(
                session_id=session.id, score=score, concurrency=concurrency, progress=False
            )
        finally:
            session.stop()
    seen = events.result()
    widths = ", ".join(f"{seen[(len(seen) - 1) * part // 8].width:.3f}" for part in (0, 1, 2, 4, 8))
    print(
        f"seed {seed}: {result.estimate:.4f} [{result.low:.4f}, {result.high:.4f}], {result.stop_reason}; "
        f"{result.labels:,} labels used, {result.scored:,} paid for, a random sample needs "
        f"{result.random_labels:,}; {len(seen):,} events, with widths {widths}"
    )
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--width", type=float, default=0.04)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    table = pd.read_csv(options.data / "banks" / "mmlu-pro.csv.gz", index_col=0)
    answers = table.loc[options.model or table.index[DEFAULT_ROW]].dropna()
    history = table.drop(index=answers.name)[answers.index]
    questions = pd.read_parquet(options.data / "banks" / "mmlu-pro-questions.parquet")
    questions = questions[questions["question"].astype(str).isin(answers.index)]
    print(f"{answers.name}: true score {answers.mean():.4f} on {len(answers):,} questions")
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder, "log"), "-m", "faqserve", "serve", "--data", folder) as server,
        Client(server.url) as client,
    ):
        client.add_bank(
            "mmlu-pro",
            ("history.csv", history.to_csv().encode()),
            questions=("questions.parquet", questions.to_parquet(index=False)),
        )
        results = [
            replay(client, answers, seed, options.width, options.concurrency) for seed in range(options.seeds)
        ]
    paid = statistics.mean(result.scored for result in results)
    needed = statistics.mean(result.random_labels for result in results)
    print(f"mean: {paid:,.0f} labels paid for, against {needed:,.0f} for a random sample")


if __name__ == "__main__":
    main()
