"""Commands that manage banks through a server."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from faqserve.banks.logs.registry import is_log
from faqserve.banks.scales import parse_scale
from faqserve.cli.common import progress_bar, sampling_in_words
from faqserve.cli.reading import ReadingOptions
from faqserve.errors import InputError
from faqserve_client import Client, NotFoundError
from faqserve_client._clients.blocking import File
from faqserve_client._http.transport import segment
from faqserve_client._replies.kept import remember_logs
from faqserve_client._runner.flags import JsonOption, connect, flags_of, option
from faqserve_client._views.formatting import counted, format_figures, format_score, printable
from faqserve_client._views.messages import print_json, print_result, warn

NameArgument = Annotated[str, typer.Argument(help="The bank's name.")]
VersionOption = Annotated[int | None, option("The latest, if left out.")]


def describe(bank: dict[str, Any]) -> str:
    """Describe a bank's version in one line."""
    size = f"{counted(bank['models'], 'model')}, {counted(bank['questions'], 'question')}"
    return f"{bank['name']} v{bank['version']}: {size}, {bank['status']}"


def _uploads(client: Client, bank: str | None, files: list[Path], options: ReadingOptions) -> list[File]:
    """Logs can hold API keys, so they are read here, and only the bank that they make is sent."""
    if not (logs := list(filter(is_log, files))):
        options.choice().refuse_without_logs()
        return list(files)
    from faqserve.banks.archive import dump_bank

    known: dict[str, Any] = {}
    with suppress(NotFoundError):
        known = client.bank(bank) if bank else {}
    scale = parse_scale(options.scale) or known.get("scale")
    read = ReadingOptions().read(logs, scale=scale, logs=options.choice(known.get("settings")))
    # A regression report finds the models' replies there.
    remember_logs(read.logs)
    return [*(file for file in files if file not in logs), (logs[0].name + ".faqbank", dump_bank(read.bank))]


@flags_of(connect)
@flags_of(ReadingOptions)
def add(
    options: ReadingOptions,
    client: Client,
    name: NameArgument,
    files: Annotated[
        list[Path] | None, typer.Argument(help="Tables of history, harness logs or exported banks.")
    ] = None,
    replace: Annotated[
        bool,
        option("Make the new version from these files alone, and say what it lacks.", "--replace"),
    ] = False,
    borrow_from: Annotated[
        str | None,
        option("Let another bank's history steer, wherever its questions match.", metavar="BANK"),
    ] = None,
    embedding: Annotated[
        Literal["tfidf", "minilm"] | None, option("How --borrow-from compares texts.")
    ] = None,
    paper: Annotated[
        bool | None,
        option("Also fit and tune the published method, here and in later versions. Slower."),
    ] = None,
    wait: Annotated[bool, option("Wait until the new version is fitted.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Append history to a bank, which is made if it is missing."""
    bank = client.add_bank(
        name,
        _uploads(client, None if replace else name, files or [], options),
        questions=options.questions,
        replace=replace,
        scale=parse_scale(options.scale),
        layout=options.layout,
        donor=borrow_from,
        embedding=embedding,
        paper=paper,
        wait=False,
        model_column=options.model_column,
        question_column=options.question_column,
        score_column=options.score_column,
    )
    for warning in bank["warnings"]:
        warn(warning)
    if any((bank.get("removed") or {}).values()):
        earlier = bank["version"] - 1
        warn(f"`faqserve bank export {name} FILE.faqbank --version {earlier}` gets back what was left out")
    if wait:
        with progress_bar(f"Fitting {name}") as progress:
            bank |= client.wait_for_bank(name, bank["version"], progress)
    borrowing = (bank["summary"] or {}).get("borrowing")
    for warning in borrowing["warnings"] if borrowing else ():
        warn(warning)
    print_result(as_json, bank, describe(bank), *([borrowing["sentence"]] if borrowing else []))


@flags_of(connect)
def list_banks(client: Client, as_json: JsonOption = False) -> None:
    """List the banks."""
    banks = list(client.items("/v1/banks"))
    print_result(as_json, {"items": banks}, *map(describe, banks))


@flags_of(connect)
def show(
    client: Client, name: NameArgument, version: VersionOption = None, as_json: JsonOption = False
) -> None:
    """Show a bank and the models of its history."""
    bank = client.bank(name, version)
    rows = list(client.items(f"/v1/banks/{segment(name)}/rows", version=bank["version"]))
    if as_json:
        print_json(bank | {"rows": rows})
        return
    print(describe(bank))
    if bank["error"]:
        print(bank["error"]["detail"])
    if borrowing := (bank["summary"] or {}).get("borrowing"):
        print(f"It borrows from {bank['donor']!r}. {borrowing['sentence']}")
    for row in rows:
        if row["estimate"] is not None:
            estimate, low, high = format_figures(row["estimate"], row["low"], row["high"], bank["scale"])
            score = estimate + ("" if low == high else f" [{low}, {high}]") + " from a session"
        elif row["mean"] is not None:
            whole = row["complete"] and "partial" not in row["info"]
            part = "" if whole else " on a part of the questions"
            score = format_score(row["mean"], bank["scale"]) + part
        else:
            score = "no score of its own"
        facts = [
            score,
            counted(row["observed"], "score"),
            sampling_in_words(row.get("sampled"), row.get("epochs")),
        ]
        print(f"  {printable(row['name'])}: {', '.join(filter(None, facts))}")


@flags_of(connect)
def export(
    client: Client,
    name: NameArgument,
    file: Annotated[
        Path, typer.Argument(help="FILE.faqbank holds the whole bank; .csv and .parquet a table.")
    ],
    version: VersionOption = None,
    part: Annotated[Literal["history", "questions"], option("Which table.")] = "history",
    layout: Annotated[Literal["long", "wide"], option("The history table's layout.")] = "long",
) -> None:
    """Write a bank to a file that `bank add` reads."""
    format = file.suffix.lower().lstrip(".")
    if format not in ("faqbank", "csv", "parquet"):
        raise InputError(f"{file}: the name must end in .faqbank, .csv or .parquet")
    path = f"/v1/banks/{segment(name)}/export"
    content = client.download(path, version=version, format=format, part=part, layout=layout)
    try:
        file.write_bytes(content)
    except OSError as error:
        raise InputError(f"{file}: cannot be written: {error.strerror}") from None


@flags_of(connect)
def delete(
    client: Client,
    name: NameArgument,
    yes: Annotated[bool, option("Do not ask first.", "--yes")] = False,
) -> None:
    """Delete a bank with all its versions and sessions, for good."""
    typer.echo(client.request("GET", f"/v1/banks/{segment(name)}/deletion")["sentence"], err=True)
    if not yes:
        typer.confirm("Delete it for good?", abort=True, err=True)
    client.request("DELETE", f"/v1/banks/{segment(name)}")
