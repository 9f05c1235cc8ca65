"""Run `dependence` on the MMLU-Pro questions with one model's scores, and measure time and peak memory.

python benchmarks/dependence_mmlu_pro.py FOLDER {tfidf,minilm} [--linkage ward] [--report FILE.html]

FOLDER holds mmlu-pro.csv.gz (wide history) and mmlu-pro-questions.parquet.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

from faqserve.analyses.dependence.analysis import dependence
from faqserve.banks.reading import read_bank


def scores_of_one_model(folder: Path, model: str | None) -> pd.DataFrame:
    bank = read_bank(folder / "mmlu-pro.csv.gz", questions=folder / "mmlu-pro-questions.parquet")
    row = bank.row_positions[model] if model else int(np.argmax(bank.cells.row_sizes))
    print("model:", bank.rows[row].name)
    texts, groups = zip(*((question.text, question.group) for question in bank.questions), strict=True)
    return pd.DataFrame({"text": texts, "category": groups, "correct": bank.dense_row(row)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("embedding", choices=["tfidf", "minilm"])
    parser.add_argument("--model", help="by default, the first model with the most scores")
    parser.add_argument("--linkage", default="average")
    parser.add_argument("--report", type=Path)
    arguments = parser.parse_args()
    frame = scores_of_one_model(arguments.folder, arguments.model)
    start = time.process_time()
    result = dependence(
        frame,
        text="text",
        successes="correct",
        labels="category",
        embedding=arguments.embedding,
        linkage=arguments.linkage,
    )
    print(f"analysis: {time.process_time() - start:.0f} CPU s, Hopkins {result.hopkins:.2f}")
    print(result.finding, *result.notes, *result.held_out, *result.sensitivity, sep="\n")
    print("largest clusters:", [cluster.size for cluster in result.clusters[:5]], flush=True)
    if arguments.report:
        from faqserve.reports.analyses import render_report

        arguments.report.write_text(render_report("dependence", result), encoding="utf-8")
        print(f"with the report: {time.process_time() - start:.0f} CPU s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    main()
