"""The flags of `inspect eval` as arguments of `inspect_ai.eval`, read by Inspect's own parser."""

from collections.abc import Sequence
from unittest.mock import patch

from faqserve_client.errors import InputError
from faqserve_client.formats.redaction import scrub
from faqserve_client.harnesses.inspect import internals
from faqserve_client.types import Json

_REFUSED = {"detach": "the run must stay with its session", "run_config": "give its settings as flags"}


def tasks_and_arguments(words: Sequence[str], epochs: int | None) -> tuple[list[str], Json]:
    """Split words of `inspect eval` into its tasks, and the arguments that its flags set.

    `epochs` is the value of `--epochs`, without which Inspect ignores the flags for reducers.
    """
    if not any(word.startswith("-") for word in words):
        return list(words), {}
    usual, given = _arguments([]), _arguments([*([f"--epochs={epochs}"] if epochs else []), *words])
    tasks = given.pop("tasks") or []
    return tasks, {name: value for name, value in given.items() if value != usual.get(name)}


def _arguments(words: Sequence[str]) -> Json:
    cli, found = internals.eval_cli(), Json()
    try:
        flags = cli.eval_command.make_context("inspect eval", list(words)).params | {"display": "none"}
        for name, why in _REFUSED.items():
            if flags[name]:
                raise InputError(f"this runner takes no --{name.replace('_', '-')}: {why}")
        del flags["detach"]
        # The command has no way to give its arguments without running them.
        with patch.object(cli, "eval", found.update):
            cli._eval_command_impl(run_params={}, **flags)
    except InputError:
        raise
    except Exception as error:
        cause = error.format_message() if hasattr(error, "format_message") else str(error)
        raise InputError(scrub(f"Inspect refuses these flags: {cause}")) from None
    return found
