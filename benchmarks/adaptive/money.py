"""Coverage at a cost stop, with the dollars that 24 real SWE-bench runs paid for each question."""

import numpy as np
import pandas as pd

import faqserve
from benchmarks.adaptive.banks import parser, row
from benchmarks.adaptive.trials import covers, run_with_costs
from faqserve.adaptive.holdout.splitting import split_bank

PARTS = (0.15, 0.3)


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=1000)
    arguments = options.parse_args()
    folder = arguments.data / "first-day"
    split = split_bank(faqserve.read_bank(folder / "swebench-verified.csv.gz"), "standard")
    dollars = pd.read_csv(folder / "swebench-verified-dollars.csv.gz", index_col="model")
    dollars = dollars.loc[[model.name for model in split.models], list(split.history.question_positions)]
    fitted, prices = faqserve.fit(split.history), dollars.fillna(0).to_numpy()
    row(
        "Cap, of a full run's cost",
        "Labels",
        "Coverage",
        "Spent, of the cap",
        "Runs over it",
        "Most",
        "Full run: said / true",
    )
    for part in PARTS:
        seen = []
        for run in range(arguments.runs):
            scores, costs = split.scores[run % len(prices)], prices[run % len(prices)]
            cap = part * costs.sum()
            result = run_with_costs(fitted, scores, costs, cap, np.random.default_rng(run))
            hit = covers(result.low, result.high, scores.mean())
            seen.append(
                (result.labels, hit, result.cost / cap, result.cost > cap, result.full_run_cost / costs.sum())
            )
        (labels, hit, spent, over, said), most = np.mean(seen, axis=0), np.max(seen, axis=0)[2]
        row(part, round(labels), f"{100 * hit:.1f}", spent, f"{100 * over:.1f} %", most, said)


if __name__ == "__main__":
    main()
