"""The one step that brings a bank of an earlier release up to date, when its `.faqbank` is opened."""

from collections import Counter
from dataclasses import replace

from faqserve.banks.bank import Bank, whole_number
from faqserve.banks.sampling import UNKNOWN, Sampling, sampling_of
from faqserve_client.formats.identity import CONDITIONS, settings_digest


def upgraded(bank: Bank) -> Bank:
    """Return the bank with the facts that release 0.1.0 only implied. Any other bank stays as it is."""
    return _with_doc_ids(_with_epochs(bank))


def _with_epochs(bank: Bank) -> Bank:
    """Copy Inspect's epochs from the bank's settings to the rows that were scored with those settings."""
    if not (epochs := whole_number(bank.settings.get("epochs"))):
        return bank
    digest, rows = settings_digest(bank.settings), list(bank.rows)
    for position, row in enumerate(rows):
        if row.info.get("settings") == digest and Sampling.from_info(row.info) == UNKNOWN:
            sampled = sampling_of(bank, position).sampled
            sampling = Sampling(sampled, epochs, averaged=bank.settings.get("reducer") == "mean")
            rows[position] = replace(row, info={**row.info, **sampling.to_info()})
    return replace(bank, rows=tuple(rows))


def _with_doc_ids(bank: Bank) -> Bank:
    """Number each lm-eval subtask that has no `doc_id`. Release 0.1.0 kept its questions in that order."""
    # Retired questions leave gaps in the order, so the others' places say nothing.
    if bank.settings.get("harness") != "lm-eval" or CONDITIONS in bank.settings or bank.retired:
        return bank
    subtasks = [question.id.rpartition("/")[0] for question in bank.questions]
    pairs = list(zip(subtasks, bank.questions, strict=True))
    numbered = {subtask for subtask, question in pairs if question.doc_id is not None}
    counts, questions = Counter[str](), []
    for subtask, question in pairs:
        if subtask not in numbered:
            question = replace(question, data={**question.data, "doc_id": counts[subtask]})
        counts[subtask] += 1
        questions.append(question)
    return replace(bank, questions=tuple(questions))
