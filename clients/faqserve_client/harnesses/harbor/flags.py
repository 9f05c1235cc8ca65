"""Harbor's own flags as a job's configuration, and the checks that `harbor run` makes before it starts."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from types import SimpleNamespace
from typing import Any, NamedTuple

import typer
from dotenv import dotenv_values
from harbor.cli import jobs
from harbor.cli.config_validation import format_validation_error
from harbor.utils.logger import logger
from pydantic import ValidationError

from faqserve_client._runner.commands import pairs
from faqserve_client._views.messages import warn
from faqserve_client.errors import InputError
from faqserve_client.formats.redaction import register, register_environment, scrub
from faqserve_client.types import Json

_REFUSED = {
    "the trials would run elsewhere": ("launch", "server"),
    "it would publish chosen tasks as a whole job": ("upload", "job_plugin", "plugin_kwargs"),
    "it takes trials from another job": ("diff_sources",),
    "it runs no trial, so give it to `harbor run`": ("dry_run", "print_config"),
    "give the job's folder to `harbor traces export` afterwards": ("export_traces", "export_push"),
}
_PAIRS = (
    *("agent_kwargs", "user_agent_kwargs", "bridge_kwargs", "environment_kwargs", "verifier_kwargs"),
    *("agent_env", "verifier_env"),
)


class Request(NamedTuple):
    """What the user asks of Harbor."""

    config: Any
    """Harbor's `JobConfig`."""
    given: Json
    """The value of each flag, by the name of Harbor's parameter."""


def parse(words: Sequence[str]) -> Request:
    """Read the flags of `harbor run` with Harbor's own parser, and refuse those that cannot be followed."""
    given: Json = {}

    @wraps(jobs.build_job_config)
    def keep(**values: Any) -> None:
        given.update(values)

    app = typer.Typer(add_completion=False)
    app.command(add_help_option=False, context_settings={"allow_extra_args": True})(keep)
    command = typer.main.get_command(app)
    with as_input_errors():
        context = command.make_context("harbor run", list(words))
        command.invoke(context)
    if context.args:
        # It is not quoted, since it may be a key.
        place = len(words) - list(words)[::-1].index(context.args[0])
        raise InputError(f"word {place} of Harbor's flags is no flag, and no flag's value")
    flags = {str(parameter.name): max(parameter.opts, key=len) for parameter in command.params}
    for why, names in _REFUSED.items():
        if name := next((name for name in names if given[name]), None):
            raise InputError(f"this runner takes no {flags[name]}: {why}")
    register(*(pairs(flags[name], given[name]) for name in _PAIRS), {"base_url": given["base_url"]})
    with as_input_errors():
        config = jobs.build_job_config(**given)
    # A configuration file and --env-file may have brought more keys.
    register_environment()
    for part in filter(None, (*config.agents, config.user_agent, config.environment, config.verifier)):
        register(part.kwargs, part.env, {"base_url": getattr(part, "base_url", None)})
    _check(config)
    return Request(config, given)


def _check(config: Any) -> None:
    if len(config.agents) != 1:
        raise InputError("give one agent and one model. To compare two models, add --baseline-model")
    if config.verifier.disable:
        raise InputError("without verification no trial has a score")
    if config.source_jobs:
        raise InputError("this runner takes no `source_jobs`: it runs each trial itself")


def check_ready(request: Request, tasks: Sequence[Any]) -> None:
    """Check the environment and the credentials, and ask before tasks read this machine's variables."""
    config, given = request
    with as_input_errors():
        jobs._run_preflight(config)
    in_the_file = set(dotenv_values(given["env_file"])) if given["env_file"] else set()
    try:
        jobs._confirm_host_env_access(
            SimpleNamespace(config=config, _task_configs=tasks),
            jobs.console,
            explicit_env_file_keys=in_the_file,
            skip_confirm=given["yes"],
        )
    except (SystemExit, EOFError):
        raise InputError("the tasks need the variables above: set them, and agree or give --yes") from None


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(f"Harbor: {record.getMessage()}")


@contextmanager
def passing_on_warnings() -> Iterator[None]:
    """Print what Harbor warns of during the block, without keys."""
    logger.addHandler(handler := _Warnings(logging.WARNING))
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Raise whatever Harbor objects to during the block as an `InputError`, without keys."""
    try:
        with jobs.console.capture() as printed:
            yield
    except ValidationError as error:
        raise InputError(scrub(f"Harbor: {format_validation_error(error)}")) from None
    except SystemExit as exit:
        said = exit.code if isinstance(exit.code, str) else " ".join(printed.get().split())
        raise InputError(scrub(f"Harbor: {said}")) from None
    except Exception as error:
        said = error.format_message() if hasattr(error, "format_message") else str(error) or repr(error)
        raise InputError(scrub(f"Harbor: {said}")) from None
