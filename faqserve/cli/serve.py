"""`faqserve serve`."""

import logging
import sys
from typing import Annotated, Any, Literal

import typer

from faqserve.cli.database import DEFAULT_DATA, DatabaseOption, DataOption, connect
from faqserve.service.limits import Limits


def _option(name: str, help: str, **details: Any) -> Any:
    return typer.Option(
        f"--{name}", envvar=f"FAQSERVE_{name.upper().replace('-', '_')}", help=help, **details
    )


def _limit(name: str, help: str, least: int = 1) -> Any:
    return _option(name, help, min=least, metavar="N", rich_help_panel="Limits")


def serve(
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
    job_workers: Annotated[int, _limit("job-workers", "Jobs that this replica runs at once.", 0)] = (
        Limits.job_workers
    ),
    max_queued_jobs: Annotated[
        int, _limit("max-queued-jobs", "Jobs that may wait.")
    ] = Limits.max_queued_jobs,
    max_upload_mb: Annotated[int, _limit("max-upload-mb", "MiB in one request.")] = Limits.max_upload_mb,
    max_streams: Annotated[int, _limit("max-streams", "Open event streams.")] = Limits.max_streams,
    rate_limit: Annotated[
        int, _limit("rate-limit", "Requests a second for each caller.")
    ] = Limits.rate_limit,
    cached_sessions: Annotated[
        int, _limit("cached-sessions", "Sessions in memory.")
    ] = Limits.cached_sessions,
    cached_banks: Annotated[
        int, _limit("cached-banks", "Versions of banks in memory.")
    ] = Limits.cached_banks,
    readers: Annotated[int, _limit("readers", "Uploads that are read at once.")] = Limits.readers,
    reader_memory_mb: Annotated[
        int, _limit("reader-memory-mb", "MiB for reading one upload.", 512)
    ] = Limits.reader_memory_mb,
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
    limits = Limits(
        max_upload_mb=max_upload_mb,
        max_streams=max_streams,
        max_queued_jobs=max_queued_jobs,
        rate_limit=rate_limit,
        job_workers=job_workers,
        cached_sessions=cached_sessions,
        cached_banks=cached_banks,
        readers=readers,
        reader_memory_mb=reader_memory_mb,
    )
    policy = AccessPolicy(is_loopback(host), no_auth, tuple(allowed_host or ()))
    service = Service(connect(database, data), limits, ClusterExecutor(scheduler) if scheduler else None)
    serving.check_access(service, policy, host)
    with serving.listen(host, port) as listener:
        server = serving.make_server(service, policy)
        where = {"url": serving.url_of(listener), "database": str(service.database.url.set(query={}))}
        logging.getLogger("faqserve").info("listening", extra=where)
        serving.run(server, listener)
