"""Models that their folders name, as in `model-a/eval_all.json` and `model-b/eval_all.json`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath

from faqserve.banks.inspection import Inspection
from faqserve.banks.layouts import NAMED_AFTER_FILE
from faqserve_client.formats.cells import quote


def name_by_folders(reads: Sequence[Inspection], paths: Sequence[str]) -> list[Inspection]:
    """Rename the models of files that have the same name and score the same questions.

    Such files cannot be parts of one model's run, as `math/gpt.csv` and `code/gpt.csv` can.

    Args:
        paths: Where each was read from, with as many of its folders as are known.
    """
    namesakes: dict[str, list[int]] = defaultdict(list)
    for position, read in enumerate(reads):
        if read.files[0]["layout"] == "long" and read.files[0]["model_column"] is None:
            namesakes[read.bank.rows[0].name].append(position)
    renamed = list(reads)
    for positions in namesakes.values():
        first, *others = (reads[position].bank.question_positions.keys() for position in positions)
        if not any(2 * len(first & other) > min(len(first), len(other)) for other in others):
            continue
        names = _telling_folders([paths[position] for position in positions])
        if all(names) and len(set(names)) == len(names):
            for position, name in zip(positions, names, strict=True):
                renamed[position] = _named(reads[position], name)
    return renamed


def _telling_folders(paths: Sequence[str]) -> list[str]:
    """Each file's folders, without those at either end that all the files share."""
    folders = [PurePosixPath(path.replace("\\", "/")).parent.parts for path in paths]
    start = min(_shared_start(folders), max(min(map(len, folders)) - 1, 0))
    end = _shared_start([parts[:start:-1] for parts in folders])
    return ["/".join(parts[start : len(parts) - end]) for parts in folders]


def _shared_start(folders: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))


def _named(read: Inspection, name: str) -> Inspection:
    said = f"no column names the model, so it is named after its folder, {quote(name)}"
    warnings = tuple(warning.replace(NAMED_AFTER_FILE, said) for warning in read.warnings)
    return replace(read, bank=read.bank.renamed([replace(read.bank.rows[0], name=name)]), warnings=warnings)
