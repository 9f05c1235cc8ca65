"""Metrics, the access log, and the headers that every answer carries."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faqserve.api.problems import problem_for
from faqserve.service.server import Service
from faqserve.service.views import timestamp
from faqserve.store.database import StoreUnavailableError
from faqserve_client._http.transport import API_HEADER, API_VERSION

access_log = logging.getLogger("faqserve.access")

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (API_HEADER.lower().encode(), b"%d" % API_VERSION),
]


class _StoreCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = {}
        with suppress(StoreUnavailableError):
            counts = self._service.counts()
        yield GaugeMetricFamily("faqserve_database_up", "Whether the database answers.", value=bool(counts))
        for name, by_status in counts.items():
            gauge = GaugeMetricFamily(f"faqserve_{name}", f"All replicas' {name}.", labels=["status"])
            for status, count in by_status.items():
                gauge.add_metric([status], count)
            yield gauge
        for name, size in (
            ("sessions", len(self._service.live.cache)),
            ("banks", len(self._service.bank_cache.cache)),
        ):
            yield GaugeMetricFamily(f"faqserve_cached_{name}", f"The {name} in memory.", value=size)


class Metrics:
    """The server's Prometheus metrics."""

    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        labels = ("method", "route")
        self.requests = Counter(
            "faqserve_requests", "Answered requests.", (*labels, "status"), registry=registry
        )
        self.seconds = Histogram(
            "faqserve_request_seconds",
            "Time until an answer began.",
            labels,
            buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
            registry=registry,
        )
        self.streams = Gauge("faqserve_open_streams", "Open event streams.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(_StoreCollector(service))


class Observer:
    """Middleware that times, counts and logs each request, and adds the common headers."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status, seconds = time.perf_counter(), 0, 0.0

        async def observed(message: Message) -> None:
            nonlocal status, seconds
            if message["type"] == "http.response.start":
                status, seconds = message["status"], time.perf_counter() - began
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, observed)
        except Exception as error:
            if status:
                raise
            await problem_for(error)(scope, receive, observed)
        finally:
            if status:
                self._record(scope, status, seconds)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Templates and known methods only, or callers could make time series without end.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.seconds.labels(method, route).observe(seconds)
        level = logging.WARNING if status >= 500 else logging.INFO
        if access_log.isEnabledFor(level):
            caller = scope.get("state", {}).get("caller")
            fields = {
                "method": method,
                "path": scope["path"],
                "status": status,
                "ms": round(seconds * 1000, 1),
            }
            access_log.log(level, "request", extra=fields | {"token": caller and caller.name})


class _Formatter(logging.Formatter):
    """One line for each record. Values are quoted as JSON, so users' text cannot forge a line."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            name: value
            for name, value in vars(record).items()
            if name not in _STANDARD_FIELDS and value is not None
        }
        when, level, message = timestamp(record.created), record.levelname.lower(), record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            head = {"time": when, "level": level, "logger": record.name, "message": message}
            return json.dumps(head | fields | ({"exception": trace} if trace else {}), default=str)
        pairs = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return f"{when} {level:7} {message}{pairs}\n{trace}".rstrip()


def configure_logging(level: str, as_json: bool) -> None:
    """Send the log to standard error, as text or as JSON."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("faqserve").setLevel(level.upper())
    logging.captureWarnings(True)
