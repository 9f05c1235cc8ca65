"""The application: its routes, its middleware and its OpenAPI document."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.concurrency import run_in_threadpool

from faqserve.api import problems
from faqserve.api.batching import Batcher
from faqserve.api.bodies import Bodies
from faqserve.api.guard import AccessPolicy, Guard
from faqserve.api.observing import Metrics, Observer
from faqserve.api.routes import (
    access,
    analyses,
    banks,
    catalog,
    dashboard,
    exports,
    flips,
    jobs,
    labels,
    operations,
    overviews,
    planning,
    series,
    sessions,
    studies,
    turns,
)
from faqserve.api.streams import Streams
from faqserve.service.server import Service

# Routes are tried in this order, so the busiest come first.
_MODULES = (
    turns,
    sessions,
    flips,
    labels,
    studies,
    banks,
    planning,
    jobs,
    analyses,
    exports,
    catalog,
    access,
    operations,
    overviews,
    series,
    dashboard,
)

_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Any unique text. A repeat of the request with the same key gets the first answer.",
    "schema": {"type": "string", "maxLength": 255},
}


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what holds for every route, and is therefore handled outside the routes."""
        if self.openapi_schema is not None:
            return self.openapi_schema
        document = super().openapi()
        components = document["components"]
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        components["schemas"]["Problem"] = problems.Problem.model_json_schema()
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        problem = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for by_method in document["paths"].values():
            for method, operation in by_method.items():
                operation["responses"].pop("422", None)
                operation["responses"]["default"] = {"description": "An error.", "content": problem}
                if operation["x-role"] != "anyone":
                    operation["security"] = [{"token": []}, {}]
                    if method in ("post", "put"):
                        operation.setdefault("parameters", []).append(_IDEMPOTENCY_KEY)
        return document


def create_app(service: Service, policy: AccessPolicy) -> FastAPI:
    """Make the ASGI application for a service.

    The application starts the service's background work, and closes the service when it ends.
    """
    metrics = Metrics(service)
    streams = Streams(service, metrics.streams)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        watcher = asyncio.create_task(streams.watch())
        yield
        watcher.cancel()
        await run_in_threadpool(service.close)

    app = _Application(
        title="faqserve",
        summary="Adaptive evaluation of language models: fewer questions, honest intervals",
        version=version("faqserve"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.metrics, app.state.streams = service, metrics, streams
    app.state.batcher, app.state.bodies = Batcher(service.live), Bodies(service.limits)
    problems.install(app)
    for routes in (*(module.router for module in _MODULES), dashboard.page_router):
        app.include_router(routes.router)
    app.mount("/docs", StaticFiles(directory=operations.STATIC))
    app.mount("/web", dashboard.WebFiles(directory=dashboard.WEB))
    app.add_middleware(Guard, service=service, policy=policy)
    app.add_middleware(Observer, metrics=metrics)
    return app
