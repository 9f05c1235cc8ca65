"""The job that fits a version of a bank, and the stored form of what it makes."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.fitting import fit
from faqserve.banks.archive import load_bank
from faqserve.banks.bank import Bank
from faqserve.progress import Progress
from faqserve.service.jobs.work import Output


def run(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Fit a bank. The output has the fit's arrays, and the donor's archive if it borrowed.

    The input `earlier` has the arrays of a version with the same questions, whose donor's fit may do again.
    """
    progress(0.0, "loading the bank")
    donor = load_bank(inputs["donor"]) if "donor" in inputs else None
    bank = load_bank(inputs["bank"])
    fitted = fit(
        bank,
        donor=donor,
        donor_fit=load_fitted(bank, inputs["earlier"]).donor_fit if "earlier" in inputs else None,
        embedding=options["embedding"],
        paper=options.get("paper", False),
        progress=progress,
    )
    arrays = io.BytesIO()
    (np.savez_compressed if fitted.donor_fit else np.savez)(arrays, allow_pickle=False, **fitted.to_arrays())
    summary, files = fitted.summary, {"arrays": arrays.getvalue()}
    if fitted.borrowed and donor is not None:
        summary["donor_digest"], files["donor"] = hashlib.sha256(inputs["donor"]).hexdigest(), inputs["donor"]
    return Output(summary, files=files)


def load_fitted(bank: Bank, arrays: bytes) -> FittedBank:
    """Read the arrays that `run` wrote for this bank."""
    with np.load(io.BytesIO(arrays), allow_pickle=False) as stored:
        return FittedBank.from_arrays(bank, dict(stored))
