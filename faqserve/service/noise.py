"""The noise of a bank's rows, worked out once for each version that is in memory."""

from functools import cached_property
from weakref import WeakKeyDictionary

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.banks.bank import Bank
from faqserve.banks.noise import Noise, standard_error
from faqserve.banks.sampling import Sampling

Errors = dict[str, float | None]

_known: WeakKeyDictionary[Bank, dict[int, Errors | None]] = WeakKeyDictionary()


class RowNoise:
    """The standard errors of a bank's rows, where their models were sampled."""

    def __init__(self, bank: Bank) -> None:
        self._bank, self._errors = bank, _known.setdefault(bank, {})
        self.shares: dict[str, Floats] = {"weighted": shares_of(bank)}
        if (bank.group_numbers >= 0).all():
            self.shares["macro"] = shares_of(bank, "macro")

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self._bank)

    def errors(self, position: int, sampling: Sampling) -> Errors | None:
        """By average, on the bank's scale: the standard error of the row's score, if it was sampled."""
        if position not in self._errors:
            found = self._work_out(position, sampling)
            self._errors[position] = {"weighted": None, "macro": None, **found} if found else None
        return self._errors[position]

    def _work_out(self, position: int, sampling: Sampling) -> dict[str, float]:
        bank = self._bank
        row, (columns, _) = bank.rows[position], bank.cells.row(position)
        if sampling.repeated or (row.origin == "session" and len(columns) < len(bank.questions)):
            return {} if sampling.error is None else {row.info.get("average", "weighted"): sampling.error}
        return {
            average: self.error(position, sampling, shares)
            for average, shares in self.shares.items()
            if shares[columns].any()
        }

    def error(self, position: int, sampling: Sampling, shares: Floats) -> float:
        """The standard error of a row's mean with these shares, on the bank's scale."""
        epochs, (columns, _) = sampling.averaged_epochs, self._bank.cells.row(position)
        variances = self._noise.variances(position, epochs)
        return self._bank.scale.span * standard_error(variances, shares[columns], epochs)
