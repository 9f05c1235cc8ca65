"""Making an endpoint's bank from a file of questions."""

import hashlib
from dataclasses import replace
from pathlib import Path

from faqserve_client.client import Client
from faqserve_client.commands import note, warn
from faqserve_client.errors import InputError
from faqserve_client.harnesses.banking import bank_name_for, find_bank
from faqserve_client.harnesses.options import RunOptions


def on_questions(path: Path | None, options: RunOptions) -> RunOptions:
    """The options, with the bank of the file's questions, which is made if it is missing."""
    if path is None:
        return options
    if options.bank is not None:
        raise InputError("give --questions or --bank. To borrow a bank's history, name it with --history")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}") from None
    # A changed file is another benchmark, and adding it to the old bank would keep questions that it dropped.
    name = f"{bank_name_for(path.name.partition('.')[0])}.{hashlib.sha256(content).hexdigest()[:8]}"
    with Client(options.url, options.token) as client:
        if not options.resumed and find_bank(client, name) is None:
            bank = client.add_bank(name, questions=path, wait=False)
            note(f"made the bank {name!r} from the {bank['questions']:,} questions of {path}")
            for warning in bank["warnings"]:
                warn(warning)
    return replace(options, bank=name)
