"""Readers of sources that publish pickled arrays. They take the raw numbers out, and never unpickle.

The pinned hashes fix every offset and shape that is written here.
"""

import io
import pickletools
import zipfile
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.bank import Bank, Cells, HistoryRow, PublishedFactors, Question
from faqserve.catalog.subtasks import SUBTASKS

RANK = 64
UNPAIRED_MODEL = 230
"""MMLU-Pro's factors have this one model more. Without it, both sets list the same models in one order."""
PROCESSES = 8
"""The Open LLM Leaderboard dealt each task's questions to eight processes, and joined their logs."""


def _by_position(sizes: Mapping[str, int]) -> tuple[Question, ...]:
    return tuple(
        Question(f"{subtask}/{doc_id}", group=subtask, data={"doc_id": doc_id})
        for subtask, size in sizes.items()
        for doc_id in range(size)
    )


def _tensor(contents: Mapping[str, bytes], part: str) -> NDArray[np.float32]:
    """A PyTorch file is a zip file, in which `data/0` holds the first tensor's numbers."""
    [content] = (content for path, content in contents.items() if part in path)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        [name] = (name for name in archive.namelist() if name.endswith("/data/0"))
        return np.frombuffer(archive.read(name), "<f4").reshape(-1, RANK)


def read_leaderboard(contents: Mapping[str, bytes]) -> Bank:
    """Read the Open LLM Leaderboard's published factors as a bank.

    MMLU-Pro was fitted apart from the other tasks, so each question uses half of a model's factors.
    """
    others, mmlu_pro = _tensor(contents, "musr/V_"), _tensor(contents, "mmlu-pro/V_")
    questions = np.zeros((len(others) + len(mmlu_pro), 2 * RANK), np.float32)
    questions[: len(others), :RANK], questions[len(others) :, RANK:] = others, mmlu_pro
    paired = np.delete(_tensor(contents, "mmlu-pro/U_"), UNPAIRED_MODEL, axis=0)
    models = np.hstack([_tensor(contents, "musr/U_"), paired], dtype=np.float32)
    return Bank(_by_position(SUBTASKS), (), Cells.from_rows([]), factors=PublishedFactors(models, questions))


def read_arc_challenge(contents: Mapping[str, bytes]) -> Bank:
    """Read the published ARC-Challenge scores as a bank, with the questions in lm-eval's order."""
    # This lists a pickle's instructions, and runs none of them.
    listed = pickletools.genops(contents["data/scores/arc_challenge_models.jbl"])
    names, size = [text for _, text, _ in listed if isinstance(text, str)], 1172
    stored = np.frombuffer(contents["data/scores/arc_challenge.jbl"], "<f8", len(names) * size, offset=240)
    doc_ids = np.concatenate([np.arange(first, size, PROCESSES) for first in range(PROCESSES)])
    scores = np.empty((len(names), size))
    scores[:, doc_ids] = stored.reshape(scores.shape, order="F")
    # Six models are listed twice.
    positions = {name: position for position, name in enumerate(names)}
    cells = Cells.from_dense(scores[list(positions.values())])
    return Bank(_by_position({"arc_challenge": size}), tuple(map(HistoryRow, positions)), cells)
