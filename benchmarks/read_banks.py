"""Time the reading of simulated histories, beside pandas on the same files.

python benchmarks/read_banks.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from faqserve.banks.reading import read_bank

MODELS, QUESTIONS = 2_200, 12_032


def write_wide(path: Path, rng: np.random.Generator) -> None:
    with path.open("w") as file:
        print("model,created_date,sha", *range(QUESTIONS), sep=",", file=file)
        for model in range(MODELS):
            cells = rng.choice(["0", "1", ""], QUESTIONS, p=[0.5, 0.45, 0.05]).tolist()
            file.write(f"m{model},2024-06-01,{model:040x},{','.join(cells)}\n")


def write_sparse(path: Path, rng: np.random.Generator) -> None:
    """A million scores among 20,000 models and 200,000 questions: 32 GB as a dense matrix."""
    models, questions = np.divmod(rng.choice(20_000 * 200_000, 1_000_000, replace=False), 200_000)
    scores = rng.integers(0, 2, len(models))
    pd.DataFrame({"model": models, "question": questions, "score": scores}).to_csv(path, index=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for write in (write_wide, write_sparse):
            path = Path(folder) / "history.csv"
            write(path, np.random.default_rng(0))
            for read in (read_bank, pd.read_csv):
                start = time.process_time()
                read(path)
                print(f"{write.__name__[6:]:7}{read.__name__:10}{time.process_time() - start:6.1f} CPU s")


if __name__ == "__main__":
    main()
