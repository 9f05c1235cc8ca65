"""The peak memory of reading simulated files: those of real size, and the worst shapes inside the limits.

python benchmarks/read_memory.py [SHAPE ...]

Each file is written and read in a process of its own. pandas only parses, and is left out where it would
take more memory than the machine has. The whole run takes about half an hour and 1 GiB of disk.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from faqserve.tables import limits

ROWS = limits.MAX_ROWS - 1


def lines(path: Path, texts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{text}\n" for text in texts)


def wide(
    models: int, questions: int, scores: tuple[str, ...] = ("0", "1"), extra: str = ""
) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        rows = [",".join(np.random.default_rng(n).choice(scores, questions)) for n in range(50)]
        header = ",".join(["model", *(f"q{n}" for n in range(questions))])
        lines(path, (f"m{n}{extra},{rows[n % 50]}" if n else header for n in range(models + 1)))

    return write


def long_columns() -> dict[str, np.ndarray]:
    models, questions = np.divmod(np.arange(ROWS - 1, dtype=np.int32), limits.MAX_NAMES - 1)
    return {"model": models, "question": questions, "score": questions % 2, "seed": models % 2}


def long_csv(path: Path) -> None:
    import pyarrow.csv

    pyarrow.csv.write_csv(pa.table(long_columns()), path)


def wide_parquet(models: int, questions: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        scores = [pa.array(np.random.default_rng(n).integers(0, 2, models).astype(float)) for n in range(50)]
        columns = {f"q{n}": scores[n % 50] for n in range(questions)}
        pq.write_table(pa.table({"model": [f"m{n}" for n in range(models)], **columns}), path)

    return write


def workbook(path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["model", *(f"q{n}" for n in range(9_999))])
        for row in range(1, 3_000):
            sheet.write_row(row, 0, [f"m{row}", *([row % 2, 1, 0] * 970)])


def archive(path: Path) -> None:
    from faqserve.banks.archive import dump_bank
    from faqserve.banks.bank import Bank, Cells, HistoryRow, Question

    questions, rows = (
        tuple(kind(str(n)) for n in range(size)) for kind, size in ((Question, 20_000), (HistoryRow, 10_000))
    )
    path.write_bytes(dump_bank(Bank(questions, rows, Cells.from_dense(np.full((10_000, 20_000), 0.3)))))


def long_texts(size: int, spell: Callable[[int, str], str], header: str = "") -> Callable[[Path], None]:
    """One emoji makes Python spend four bytes on every character of a text."""
    text = "😀" + "word " * 20_000
    return lambda path: lines(path, (spell(n, text) if n else header for n in range(size // 100_100)))


def nested(count: int) -> Callable[[Path], None]:
    return lambda path: lines(path, (json.dumps({"id": n, "a": [{}] * 1_000}) for n in range(count)))


SHAPES: dict[str, Callable[[Path], None]] = {
    "csv-paper": wide(2_200, 12_032),
    "csv-leaderboard": wide(4_500, 21_606),
    "csv-two-rows": wide(2, 249_998),
    "csv-most-cells": wide(9_950, 20_000, ("0.25", "0.75"), "😀"),
    "csv-most-columns": wide(799, 249_998, ("0.25", "0.75")),
    "csv-most-models": wide(limits.MAX_NAMES - 1, 99),
    "csv-most-rows": long_csv,
    "csv-blank": lambda path: path.write_bytes(b"\n" * 200_000_000),
    "csv-questions-long": long_texts(limits.MAX_FILE_BYTES, "{},{}".format, "id,text"),
    "csv-questions-many": lambda path: lines(
        path, (",".join(f"c{n}-{k}" if n or k else "id" for k in range(15)) for n in range(limits.MAX_NAMES))
    ),
    "jsonl-most-rows": lambda path: lines(
        path, (f'{{"model":"m{n // 10**6}","item":"q{n % 10**6}","score":0.{n}}}' for n in range(4_990_000))
    ),
    "jsonl-questions-long": long_texts(limits.MAX_JSON_BYTES, '{{"id":{},"text":"{}"}}'.format),
    "jsonl-questions-nested": nested(14_900),
    "parquet-leaderboard": wide_parquet(4_500, 21_606),
    "parquet-most-columns": wide_parquet(1_999, limits.MAX_PARQUET_COLUMNS - 1),
    "parquet-most-rows": lambda path: pq.write_table(pa.table(long_columns()), path),
    "parquet-questions-nested": lambda path: pq.write_table(
        pa.table({"id": range(7_400), "a": [[{"b": 0.5}] * 1_000] * 7_400}), path
    ),
    "xlsx-most-cells": workbook,
    "faqbank-most-cells": archive,
}
WITH_PANDAS = ("csv-paper", "csv-leaderboard", "csv-two-rows", "csv-most-rows", "parquet-leaderboard")


def step(action: str, shape: str, path: Path) -> None:
    if action == "write":
        SHAPES[shape](path)
        return
    from faqserve import InputError, read_bank

    start, outcome = time.process_time(), ""
    try:
        if action == "pandas":
            import pandas as pd

            (pd.read_csv if shape.startswith("csv") else pd.read_parquet)(path)
        else:
            read_bank(questions=path) if "questions" in shape else read_bank(path)
    except InputError as error:
        outcome = f"refused{str(error).removeprefix(str(path))}"
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 2**20
    size, seconds = path.stat().st_size / 2**20, time.process_time() - start
    print(
        f"{shape:26}{action:9}{size:6.0f} MiB file{peak:6.2f} GiB{seconds:7.1f} CPU s  {outcome}", flush=True
    )


def main(shapes: list[str]) -> None:
    for shape in shapes or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            for action in ("write", "faqserve", *(["pandas"] if shape in WITH_PANDAS else [])):
                subprocess.run(
                    [sys.executable, __file__, "--step", action, shape, f"{folder}/file"], check=True
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--step"]:
        step(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    else:
        main(sys.argv[1:])
