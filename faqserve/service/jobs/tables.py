"""What a reader's process does: read uploads, and write exports. `service.readers` says why."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic_core import to_json

from faqserve.adaptive.fit.donors import can_be_donor, check_donor
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.banks.archive import load_bank
from faqserve.banks.bank import Bank, Scale
from faqserve.banks.export import write_history, write_questions
from faqserve.banks.inspection import Inspection
from faqserve.banks.layouts import Columns
from faqserve.banks.reading import inspect_bank
from faqserve.banks.retiring import keep_retired, restore, retire
from faqserve.progress import Progress
from faqserve.service.jobs.packing import PackedBank
from faqserve.service.jobs.work import Output
from faqserve.service.label_copies import without_copies
from faqserve.service.label_items import items_of_table
from faqserve.service.removals import left_out_by, replacement_warnings, retirement_warnings
from faqserve.service.uploads import BankUpload
from faqserve.tables.reading import read_table
from faqserve.tables.sources import Upload

PREVIEW_ROWS = 20
PREVIEW_COLUMNS = 500
PREVIEW_CHARACTERS = 200


def _inspect(upload: BankUpload, base: bytes | None) -> Inspection:
    inspection = inspect_bank(
        list(upload.history),
        questions=upload.questions,
        scale=upload.scale,
        layout=upload.layout,
        base=None if base is None else load_bank(base),
        named=Columns(*(upload.columns.get(f"{role}_column") for role in ("model", "question", "score"))),
    )
    # The settings that a bank has recorded stand: its earlier scores were made with them.
    recorded = inspection.bank.settings
    warnings = [
        f"the bank's {name} is {recorded[name]!r}, but these scores were made with {value!r}"
        for name, value in upload.settings.items()
        if recorded.get(name, value) != value
    ]
    added = {name: value for name, value in upload.settings.items() if name not in recorded}
    bank = replace(inspection.bank, settings={**recorded, **added})
    return replace(inspection, bank=bank, warnings=(*inspection.warnings, *warnings))


def _serves_as_before(bank: Bank, replaced: Bank | None) -> bool:
    """A donor that never had texts is matched by its ids, which the new version has as well."""
    return replaced is not None and not can_be_donor(replaced) and len(bank.cells.values) > 0


def read_bank(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Read an upload as the next version of a bank, and pack it.

    The inputs are archives, each optional: a `base` to append to, a `donor`, and the bank `replaced`.
    """
    upload = options["upload"]
    if {"base", "donor"} <= inputs.keys() and not upload.history and upload.questions is None:
        inspection = Inspection(load_bank(inputs["base"]), (), ())
    else:
        inspection = _inspect(upload, inputs.get("base"))
    bank, replaced = inspection.bank, load_bank(inputs["replaced"]) if "replaced" in inputs else None
    warnings = list(inspection.warnings)
    if replaced is not None:
        bank = bank if upload.is_rollback else keep_retired(bank, replaced)
        warnings += retirement_warnings(bank, replaced)
    if "donor" in inputs:
        check_donor(bank, load_bank(inputs["donor"]))
    packed = PackedBank.of(bank)
    packed = replace(packed, can_be_donor=packed.can_be_donor or _serves_as_before(bank, replaced))
    return packed.as_output(removed=left_out_by(bank, replaced) if replaced else {}, warnings=warnings)


def retire_questions(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Retire or restore questions of the bank `base`, and pack the result."""
    change = restore if options["change"] == "restore" else retire
    return PackedBank.of(change(load_bank(inputs["base"]), options["questions"])).as_output()


def preview_bank(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Say how an upload would be read, as JSON, with what would be lost of any bank that is `replaced`."""
    inspection = _inspect(options["upload"], inputs.get("base"))
    bank = inspection.bank
    if "replaced" in inputs:
        replaced = load_bank(inputs["replaced"])
        kept = keep_retired(bank, replaced)
        losses = retirement_warnings(kept, replaced) + replacement_warnings(
            removed=left_out_by(kept, replaced),
            can_be_donor=can_be_donor(kept) or _serves_as_before(kept, replaced),
            **options["dependents"],
        )
        inspection = replace(inspection, warnings=(*losses, *options["warnings"], *inspection.warnings))
    if (bank.weights != 1).any():
        # Shares give the same means as the weights do, and their sum cannot overflow.
        shared = zip(bank.questions, shares_of(bank).tolist(), strict=True)
        bank = replace(bank, questions=tuple(replace(question, weight=share) for question, share in shared))
    return _as_json(replace(inspection, bank=bank).to_dict())


def preview_table(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Give a table's columns and first rows, as JSON."""
    table = read_table(Upload(options["name"], inputs["data"]))
    top = table.take(np.arange(min(len(table), PREVIEW_ROWS)))
    columns = [top.texts(name) for name in table.columns[:PREVIEW_COLUMNS]]
    return _as_json(
        {
            "columns": list(table.columns),
            "rows": [[cell[:PREVIEW_CHARACTERS] for cell in row] for row in zip(*columns, strict=True)],
            "total": len(table),
            "format": dict(table.format),
            "warnings": list(table.warnings),
        }
    )


def read_items(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Read a table of replies as a labelling's items, and pack their bank unless it is a dry run."""
    table, scale = Upload(options["name"], inputs["data"]), Scale(*options["scale"] or ())
    items = without_copies(items_of_table(table, scale, options["columns"]))
    read: dict[str, Any] = {"request": items.as_request(), "scale": [scale.low, scale.high]}
    read |= {"notes": items.notes, "warnings": items.warnings}
    return Output(read) if options["dry_run"] else PackedBank.of(items.as_bank()).as_output(**read)


def _as_json(preview: Mapping[str, Any]) -> Output:
    """As objects, a preview of a million models would take the server's memory after all."""
    return Output({}, files={"json": to_json(preview, inf_nan_mode="null")})


def export(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Write a bank's history or its questions as a table."""
    bank, format = load_bank(inputs["bank"]), options["format"]
    if options["part"] == "history":
        return Output({}, files={"table": write_history(bank, format, options["layout"])})
    return Output({}, files={"table": write_questions(bank, format)})
