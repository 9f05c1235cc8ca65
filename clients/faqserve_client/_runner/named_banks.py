"""The banks of a runner that has no task of its own: those that are named, or made from files."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.banks import bank_name_for, find_bank
from faqserve_client._runner.choices import EVERY_TASK, by_task
from faqserve_client._runner.extending import extends_a_study
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.report import Report
from faqserve_client._runner.single import run_harness
from faqserve_client._runner.suite import run_suite
from faqserve_client._views.messages import status, warn
from faqserve_client.errors import InputError


def banks_of_a_suite(options: RunOptions) -> dict[str, str] | None:
    """Return the bank of each task, if the options start or resume a suite, and else None."""
    named = by_task(options.bank)
    plain = [bank for bank in named.pop(EVERY_TASK, "").split(",") if bank]
    if not (len(plain) > 1 or options.asks_for_a_suite or extends_a_study(options)):
        return None
    if (plain or named) or options.resumed is None:
        return {bank: bank for bank in plain} | named
    with Client(options.url, options.token) as client:
        return {member["name"]: member["bank"] for member in client.study(options.resumed).info["members"]}


def run_on_banks(
    harnesses: Mapping[Any, Harness], banks: Mapping[str, str] | None, options: RunOptions
) -> Report[Any]:
    """Run a suite of the harnesses, by task, on what `banks_of_a_suite` gave. Without banks there is one."""
    if banks is None:
        return run_harness(next(iter(harnesses.values())), options)
    return run_suite(dict(harnesses), replace(options, bank=",".join(map("=".join, banks.items()))))


def on_questions(paths: Sequence[Path], options: RunOptions) -> RunOptions:
    """Return the options with the banks of the files' questions, which are made if they are missing.

    Several files are the tasks of a suite. Each is named after its file, and if need be its folder.
    """
    if not paths:
        return options
    if options.bank is not None:
        raise InputError("give --questions or --bank. To borrow a bank's history, name it with --history")
    if len(paths) == 1:
        return replace(options, bank=_bank_of(paths[0], options))
    tasks = list(map(_stem, paths))
    if len(set(tasks)) < len(tasks):
        tasks = [f"{bank_name_for(path.absolute().parent.name)}-{_stem(path)}" for path in paths]
    if twins := [task for task in tasks if tasks.count(task) > 1]:
        raise InputError(f"two files of --questions would both be the task {twins[0]!r}: rename one")
    banks = (f"{task}={_bank_of(path, options)}" for task, path in zip(tasks, paths, strict=True))
    return replace(options, bank=",".join(banks))


def _stem(path: Path) -> str:
    return bank_name_for(path.name.partition(".")[0])


def _bank_of(path: Path, options: RunOptions) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}") from None
    # A changed file is another benchmark, and adding it to the old bank would keep questions that it dropped.
    if options.scale not in (None, (0, 1)):
        content += repr(tuple(map(float, options.scale or ()))).encode()
    name = f"{_stem(path)}.{hashlib.sha256(content).hexdigest()[:8]}"
    with Client(options.url, options.token) as client:
        if not options.resumed and find_bank(client, name) is None:
            bank = client.add_bank(name, questions=path, scale=options.scale, wait=False)
            status(f"made the bank {name!r} from the {bank['questions']:,} questions of {path}")
            for warning in bank["warnings"]:
                warn(warning)
    return name
