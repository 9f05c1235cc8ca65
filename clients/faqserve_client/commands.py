"""What the commands share: options, output and exit codes."""

import codecs
import functools
import inspect
import io
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from faqserve_client.client import Client
from faqserve_client.errors import ClientError, InputError
from faqserve_client.formatting import printable as printable
from faqserve_client.redaction import scrub
from faqserve_client.transport import DEFAULT_URL as DEFAULT_URL

# 0, 1 and 3 are a release gate's verdicts, so no failure may use them.
EXIT_BAD_INPUT = 2
EXIT_FAILURE = 4

_PLAIN_SIGNS = str.maketrans({"−": "-", "±": "+/-", "×": "x", "≥": ">=", "≤": "<=", "…": "...", "→": "->"})


def option(help: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=help, **more)


UrlOption = Annotated[str, option("The server.", envvar="FAQSERVE_URL")]
TokenOption = Annotated[
    str | None, option("An access token, if the server needs one.", envvar="FAQSERVE_TOKEN")
]
JsonOption = Annotated[bool, option("Print the result as JSON.", "--json")]
Command = Callable[..., None]


def flags_of(make: Callable[..., Any], *left_out: str) -> Callable[[Command], Command]:
    """Gives a command the arguments of `make` as flags. Its first parameter gets what `make` returns."""
    shared = [p for p in inspect.signature(make).parameters.values() if p.name not in left_out]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(*outer: Any, **given: Any) -> None:
            made = make(**{parameter.name: given.pop(parameter.name) for parameter in shared})
            with made if isinstance(made, AbstractContextManager) else nullcontext(made) as entered:
                # Where these decorators are stacked, the one nearest the command fills the first parameter.
                command(entered, *outer, **given)

        flags = [*list(inspect.signature(command).parameters.values())[1:], *shared]
        wrapper.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flags])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in flags}
        return wrapper

    return decorate


def connect(url: UrlOption = DEFAULT_URL, token: TokenOption = None) -> Client:
    return Client(url, token)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_result(as_json: bool, value: Any, *lines: str) -> None:
    """The value for programs, or else the lines for people."""
    if as_json:
        print_json(value)
    elif lines:
        print(*lines, sep="\n")


_subject = ContextVar("subject", default="")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Notes and warnings in the block name the task that they are about."""
    token = _subject.set(f"{subject}: ")
    try:
        yield
    finally:
        _subject.reset(token)


def note(message: str) -> None:
    print(printable(scrub(f"{_subject.get()}{message}")), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    print(printable(scrub(f"warning: {_subject.get()}{message}")), file=sys.stderr, flush=True)


def check_writable(path: str | Path) -> None:
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise InputError(f"{path}: cannot be written: name a file in a folder that exists")


def _print_error(message: str, error: BaseException) -> None:
    print(scrub("\n".join([message, *getattr(error, "__notes__", ())])), file=sys.stderr)


class SafeExitGroup(TyperGroup):
    """Typer exits with 1 on a closed pipe or an aborted prompt, which a gate would read as a verdict."""

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(EXIT_FAILURE) from None
        except (EOFError, typer.Abort):
            print("error: aborted", file=sys.stderr)
            raise typer.Exit(EXIT_FAILURE) from None
        except KeyboardInterrupt as interrupt:
            _print_error("interrupted", interrupt)
            raise
        except Exception as error:
            # Typer's complaint about a stray word quotes it, and it may be the end of --model_args.
            if isinstance(getattr(error, "message", None), str) and hasattr(error, "exit_code"):
                vars(error)["message"] = scrub(vars(error)["message"])
            raise
        return result


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """What stands for characters that the output's encoding lacks, as that of Windows lacks most."""
    assert isinstance(error, UnicodeEncodeError)
    plain = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
    return plain.encode("ascii", "backslashreplace").decode(), error.end


def run_app(
    app: typer.Typer,
    bad_input: tuple[type[Exception], ...] = (),
    failures: tuple[type[Exception], ...] = (),
) -> None:
    """Run a command. An error that is expected gets one message, and only a bug gets a traceback."""
    expected: tuple[type[Exception], ...] = (ClientError, OSError, *bad_input, *failures)
    codecs.register_error("spell-out", _spell_out)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="spell-out")
    try:
        app()
    except MemoryError:
        print("error: there is not enough memory for this input", file=sys.stderr)
        sys.exit(EXIT_FAILURE)
    except expected as error:
        _print_error(f"error: {error}", error)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, (InputError, *bad_input)) else EXIT_FAILURE)
    except Exception:
        print(scrub(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(EXIT_FAILURE)
