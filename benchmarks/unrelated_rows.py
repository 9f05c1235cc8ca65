"""How often appended rows are called unrelated to a bank: its own held-out models, and shuffled ones.

python benchmarks/unrelated_rows.py FOLDER_OF_WIDE_BANKS
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from faqserve.banks.appending import unrelatedness
from faqserve.banks.reading import read_bank

TRIALS = 200


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    print(f"{'bank':20}{'history':>8}{'added':>6}{'false alarms':>14}{'caught':>8}")
    for path in sorted(folder.glob("*.csv.gz")):
        bank = read_bank(path)
        for history, added in ((5, 1), (len(bank.rows) - 5, 1), (len(bank.rows) - 5, 5)):
            alarms = np.zeros(2)
            for _ in range(TRIALS):
                order = rng.permutation(len(bank.rows)).tolist()
                base, part = bank.with_rows(order[:history]), bank.with_rows(order[-added:])
                shuffled = tuple(part.questions[n] for n in rng.permutation(len(part.questions)))
                alarms += [
                    unrelatedness(base, p) is not None for p in (part, replace(part, questions=shuffled))
                ]
            false, caught = alarms / TRIALS
            print(f"{path.name.split('.')[0]:20}{history:8}{added:6}{false:14.1%}{caught:8.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
