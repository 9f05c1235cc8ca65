"""A whole bank as bytes: a zip file of JSON and plain arrays, the same for the same bank."""

import io
import json
import math
import zipfile
from dataclasses import asdict, replace

import numpy as np
from pydantic import BaseModel

from faqserve.banks.bank import Bank, Cells, HistoryRow, PublishedFactors, Question, Scale
from faqserve.banks.upgrading import upgraded
from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.sources import Upload, reading, unzip, zip_names
from faqserve.tables.strict_json import check_depth, check_json_size
from faqserve_client.formats.lm_eval_answers import LARGEST_MARGIN

FORMAT_VERSION = 2
"""A bank that needs nothing of format 2 is written in format 1, which release 0.1.0 reads too."""
_MANIFEST = "faqbank.json"
_RETIRED = "retired.faqbank"
# Twelve bytes for each cell, and the questions.
_MAX_BYTES = 12 * limits.MAX_CELLS + limits.MAX_UNPACKED_BYTES
_LARGEST_FACTOR = 1e4


class _Manifest(BaseModel):
    scale: Scale
    settings: dict[str, object]
    questions: tuple[Question, ...]
    rows: tuple[HistoryRow, ...]


def is_archive(upload: Upload) -> bool:
    """Whether the file is a `.faqbank`."""
    return _MANIFEST in zip_names(upload)


def dump_bank(bank: Bank) -> bytes:
    """Write a whole bank as the bytes of a `.faqbank`."""
    manifest = {
        "version": 1,
        "scale": {"low": float(bank.scale.low), "high": float(bank.scale.high)},
        "settings": dict(bank.settings),
        "questions": [vars(question) | {"data": dict(question.data)} for question in bank.questions],
        "rows": [asdict(row) for row in bank.rows],
    }
    # Gaps between positions are nearly all 1, so they pack to almost nothing.
    gaps = np.diff(bank.cells.columns, prepend=np.int32(0))
    levels = (bank.cells.values * 255).astype(np.uint8)
    later: dict[str, bytes] = {}
    if bank.factors is not None:
        manifest["factor_rank"] = bank.factors.models.shape[1]
        later |= {
            f"factors-{name}.f32": part.astype("<f4").tobytes() for name, part in vars(bank.factors).items()
        }
    if bank.margins:
        manifest["rows_with_margins"] = names = sorted(bank.margins, key=bank.row_positions.__getitem__)
        later["margins.f32"] = np.array([bank.margins[name] for name in names], "<f4").tobytes()
    if bank.retired is not None:
        later[_RETIRED] = dump_bank(bank.retired)
    if later:
        manifest["version"] = FORMAT_VERSION
    members = {
        _MANIFEST: json.dumps(manifest, allow_nan=False).encode(),
        "starts.i64": bank.cells.starts.astype("<i8").tobytes(),
        "column-gaps.i32": gaps.astype("<i4").tobytes(),
    }
    if np.array_equal(levels / 255, bank.cells.values):
        members["values.u8"] = levels.tobytes()
    else:
        members["values.f64"] = bank.cells.values.astype("<f8").tobytes()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in (members | later).items():
            member = zipfile.ZipInfo(name)
            member.create_system = 3
            archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return content.getvalue()


def load_bank(content: bytes, name: str = "the bank archive", *, uploaded: bool = False) -> Bank:
    """Read a `.faqbank` of this or an earlier release. `name` is the file's, for messages.

    Only an upload is held to the limits on JSON, since appending can take a stored bank past them.
    """
    members = unzip(Upload(name, content), _MAX_BYTES)
    bank = _bank_of(members, name, uploaded)
    if _RETIRED not in members:
        return upgraded(bank)
    retired = _bank_of(unzip(Upload(name, members[_RETIRED]), _MAX_BYTES), name, uploaded)
    if retired.scale != bank.scale or retired.question_positions.keys() & bank.question_positions.keys():
        raise TableError(name, cause="its retired questions do not fit its others")
    return upgraded(replace(bank, retired=retired))


def _bank_of(members: dict[str, bytes], name: str, uploaded: bool) -> Bank:
    with reading(name, "bank archive"):
        if uploaded:
            check_json_size(name, members[_MANIFEST], limits.MAX_UNPACKED_BYTES)
        fields = json.loads(members.pop(_MANIFEST))
        if fields["version"] > FORMAT_VERSION:
            raise TableError(name, cause=f"a later release wrote this (format {fields['version']}): upgrade")
        check_depth(name, [question["data"] for question in fields["questions"]])
        json.dumps(fields, allow_nan=False)
        manifest = _Manifest.model_validate(fields)
        if "values.u8" in members:
            limits.check_limit(name, len(members["values.u8"]), limits.MAX_CELLS, "cells")
            values = np.frombuffer(members["values.u8"], np.uint8) / 255
        else:
            values = np.frombuffer(members.pop("values.f64"), "<f8").astype(np.float64)
        columns = np.cumsum(np.frombuffer(members.pop("column-gaps.i32"), "<i4"), dtype=np.int32)
        cells = Cells(np.frombuffer(members["starts.i64"], "<i8").astype(np.int64), columns, values)
        factors = None
        if rank := fields.get("factor_rank"):
            parts = (np.frombuffer(members[f"factors-{name}.f32"], "<f4") for name in ("models", "questions"))
            factors = PublishedFactors(*(part.reshape(-1, rank) for part in parts))
        margins = {}
        if names := fields.get("rows_with_margins"):
            table = np.frombuffer(members["margins.f32"], "<f4").reshape(len(names), len(manifest.questions))
            margins = dict(zip(names, table.clip(-LARGEST_MARGIN, LARGEST_MARGIN), strict=True))
        bank = Bank(
            manifest.questions, manifest.rows, cells, manifest.scale, manifest.settings, factors, margins
        )
        _verify(bank)
    return bank


def _verify(bank: Bank) -> None:
    """Archives are uploaded too, so nothing in one is trusted."""
    starts, columns, values = bank.cells.starts, bank.cells.columns, bank.cells.values
    checks = {
        "its scale is empty": math.isfinite(bank.scale.span) and bank.scale.span > 0,
        "it has a duplicate question": len(bank.question_positions) == len(bank.questions),
        "it has a duplicate model": len(bank.row_positions) == len(bank.rows),
        "a weight is not above 0": (bank.weights > 0).all(),
        "its rows do not match its scores": len(starts) == len(bank.rows) + 1
        and starts[0] == 0
        and (np.diff(starts) >= 0).all()
        and starts[-1] == len(columns) == len(values),
        "a score has no question": ((columns >= 0) & (columns < len(bank.questions))).all(),
        "its scores are out of order": np.isin(np.flatnonzero(np.diff(columns) <= 0) + 1, starts).all(),
        "a score is outside its scale": ((values >= 0) & (values <= 1)).all(),
        "it has margins for no model": bank.margins.keys() <= bank.row_positions.keys(),
        "its factors do not match its questions": bank.factors is None
        or (len(bank.factors.questions) == len(bank.questions) and len(bank.factors.models) > 1),
        "a factor is too large, or no number": bank.factors is None
        or all((np.abs(part) < _LARGEST_FACTOR).all() for part in vars(bank.factors).values()),
    }
    for cause, holds in checks.items():
        if not holds:
            raise ValueError(cause)
