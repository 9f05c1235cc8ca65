"""`faqserve serve`."""

import logging
import sys
from dataclasses import Field, fields, make_dataclass
from typing import Annotated, Any, Literal

import typer

from faqserve.cli.database import DEFAULT_DATA, DatabaseOption, DataOption, connect
from faqserve.service.limits import Limits
from faqserve_client._runner.flags import flags_of


def _option(name: str, help: str, **details: Any) -> Any:
    return typer.Option(
        f"--{name}", envvar=f"FAQSERVE_{name.upper().replace('-', '_')}", help=help, **details
    )


def _flag(limit: Field[int]) -> tuple[str, Any, Any]:
    option = _option(limit.name.replace("_", "-"), metavar="N", rich_help_panel="Limits", **limit.metadata)
    return limit.name, Annotated[int, option], limit.default


@flags_of(make_dataclass("LimitFlags", map(_flag, fields(Limits)), bases=(Limits,), frozen=True))
def serve(
    limits: Limits,
    host: Annotated[str, _option("host", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _option("port", "0 picks a free one.", min=0, max=65535, metavar="PORT")] = 8000,
    database: DatabaseOption = None,
    data: DataOption = DEFAULT_DATA,
    scheduler: Annotated[
        str | None, _option("scheduler", "Run jobs on this Dask cluster.", metavar="tcp://HOST:PORT")
    ] = None,
    no_auth: Annotated[bool, _option("no-auth", "Let anyone who can reach the port do anything.")] = False,
    allowed_host: Annotated[
        list[str] | None, _option("allowed-host", "A name by which the server may be reached. Repeatable.")
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], _option("log-level", "info logs every request.")
    ] = "info",
    log_format: Annotated[
        Literal["auto", "json", "text"], _option("log-format", "auto is text on a terminal, else JSON.")
    ] = "auto",
) -> None:
    """Run the server."""
    from faqserve.api import serving
    from faqserve.api.guard import AccessPolicy, is_loopback
    from faqserve.api.observing import configure_logging
    from faqserve.service.jobs.cluster import ClusterExecutor
    from faqserve.service.server import Service

    configure_logging(
        log_level, as_json=log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())
    )
    policy = AccessPolicy(is_loopback(host), no_auth, tuple(allowed_host or ()))
    service = Service(connect(database, data), limits, ClusterExecutor(scheduler) if scheduler else None)
    serving.check_access(service, policy, host)
    with serving.listen(host, port) as listener:
        server = serving.make_server(service, policy)
        where = {"url": serving.url_of(listener), "database": service.database.name}
        logging.getLogger("faqserve").info("listening", extra=where)
        serving.run(server, listener)
