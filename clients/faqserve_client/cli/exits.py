"""How a command ends: one message for an expected error, and an exit code that no gate can mistake."""

import codecs
import io
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any

import typer

from faqserve_client._views.messages import screen
from faqserve_client.cli.help import SectionedGroup
from faqserve_client.errors import EXIT_BAD_INPUT, EXIT_FAILURE, ClientError, InputError
from faqserve_client.formats.redaction import scrub

_PLAIN_SIGNS = str.maketrans({"−": "-", "±": "+/-", "×": "x", "≥": ">=", "≤": "<=", "…": "...", "→": "->"})


def _print_error(message: str, error: BaseException | None = None) -> None:
    # With nobody left to read it, Python would end on this second error, and with 1.
    with suppress(OSError):
        print(scrub("\n".join([message, *getattr(error, "__notes__", ())])), file=sys.stderr)


class SafeExitGroup(SectionedGroup):
    """A group of commands that never exits with 1 for a failure.

    Typer would on a closed pipe or an aborted prompt, and a release gate would read that as a verdict.
    """

    def invoke(self, ctx: Any) -> Any:
        """Run the command, with `EXIT_FAILURE` in place of Typer's exit code 1."""
        try:
            try:
                result = super().invoke(ctx)
            finally:
                screen.draw([])
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(EXIT_FAILURE) from None
        except (EOFError, typer.Abort):
            _print_error("error: aborted")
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
    """Replace characters that the output's encoding lacks, as on Windows, with ASCII."""
    assert isinstance(error, UnicodeEncodeError)
    plain = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
    return plain.encode("ascii", "backslashreplace").decode(), error.end


def _interrupt(number: int, frame: object) -> None:
    """The signal's number tells this from Ctrl-C, which reaches a command's children too."""
    raise KeyboardInterrupt(number)


def _interrupt_on_sigterm() -> None:
    """Take SIGTERM as Ctrl-C, so that a command still sends the scores it has and removes its own files."""
    signal.signal(signal.SIGTERM, _interrupt)
    report = sys.unraisablehook

    def interrupt_again(dropped: "sys.UnraisableHookArgs") -> None:
        # Python drops an interrupt that lands in a finaliser. Sent at once, the next would land in this hook.
        if isinstance(dropped.exc_value, KeyboardInterrupt):
            number = signal.SIGTERM if signal.SIGTERM in dropped.exc_value.args else signal.SIGINT
            threading.Timer(0.01, signal.raise_signal, [number]).start()
        else:
            report(dropped)

    sys.unraisablehook = interrupt_again


def run_app(
    app: typer.Typer,
    bad_input: tuple[type[Exception], ...] = (),
    failures: tuple[type[Exception], ...] = (),
) -> None:
    """Run a command. An error that is expected gets one message, and only a bug gets a traceback."""
    expected: tuple[type[Exception], ...] = (ClientError, OSError, *bad_input, *failures)
    _interrupt_on_sigterm()
    codecs.register_error("spell-out", _spell_out)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="spell-out")
    try:
        app()
    except MemoryError:
        _print_error("error: there is not enough memory for this input")
        sys.exit(EXIT_FAILURE)
    except expected as error:
        _print_error(f"error: {error}", error)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, (InputError, *bad_input)) else EXIT_FAILURE)
    except Exception:
        _print_error(traceback.format_exc().rstrip())
        sys.exit(EXIT_FAILURE)
