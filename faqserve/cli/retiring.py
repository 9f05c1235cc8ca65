"""The command that retires a bank's questions, and brings them back."""

from pathlib import Path
from typing import Annotated

import typer

from faqserve.cli.banks import NameArgument
from faqserve.errors import InputError
from faqserve.tables.spelling import listing
from faqserve_client import Client
from faqserve_client._http.transport import segment
from faqserve_client._runner.flags import JsonOption, connect, flags_of, option
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import print_result, warn


def _ids_in(file: Path) -> list[str]:
    from faqserve.banks.questions import read_questions
    from faqserve.tables.reading import read_table

    table, warnings = read_table(file, holds_scores=False), list[str]()
    questions, _ = read_questions(table, warnings)
    for warning in (*table.warnings, *warnings):
        warn(warning)
    return [question.id for question in questions]


@flags_of(connect)
def retire(
    client: Client,
    name: NameArgument,
    ids: Annotated[list[str] | None, typer.Argument(help="The questions' ids.")] = None,
    questions: Annotated[Path | None, option("A table with a column of ids.")] = None,
    group: Annotated[list[str] | None, option("All the questions of a group. Repeat it.")] = None,
    doc_id: Annotated[
        list[str] | None, option("By the harness's number. Repeat it.", metavar="[TASK:]N")
    ] = None,
    restore: Annotated[bool, option("Bring retired questions back.", "--restore")] = False,
    as_json: JsonOption = False,
) -> None:
    """Stop asking and counting some questions. Their history is kept, for --restore."""
    chosen = [*(ids or ()), *(_ids_in(questions) if questions else ())]
    path = f"/v1/banks/{segment(name)}/{'retired' if restore else 'questions'}"
    among = list(client.items(path)) if group or doc_id else []
    kind = "retired question" if restore else "question"
    for wanted in group or ():
        if not (found := [one["id"] for one in among if one["group"] == wanted]):
            raise InputError(f"bank {name!r} has no {kind} in the group {wanted!r}")
        chosen += found
    for wanted in doc_id or ():
        task, _, number = wanted.rpartition(":")
        matches = [
            one for one in among if str(one["data"].get("doc_id")) == number and task in ("", one["group"])
        ]
        if not matches:
            raise InputError(f"bank {name!r} has no {kind} with the doc_id {wanted!r}")
        if matches[1:]:
            tasks = listing([str(one["group"]) for one in matches])
            raise InputError(
                f"the doc_id {number} stands in several tasks, {tasks}: give --doc-id TASK:{number}"
            )
        chosen.append(matches[0]["id"])
    if not chosen:
        raise InputError("name questions: by their ids, or with --questions, --group or --doc-id")
    before, bank = client.bank(name), client.retire(name, chosen, restore=restore)
    moved = counted(abs(bank["questions"] - before["questions"]), "question")
    done = f"{moved} {'restored' if restore else 'retired'}, and {bank['questions']:,} count now"
    print_result(as_json, bank, f"{name} v{bank['version']}: {done}")
