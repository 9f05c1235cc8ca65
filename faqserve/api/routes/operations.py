"""Routes outside /v1: probes, metrics and the API's own documentation."""

from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from faqserve.api.routing import Routes, service_of

router = Routes("operations", prefix="")

STATIC = Path(__file__).parents[1] / "static"
DOCS_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
)


@router.get("/healthz", "anyone", dict[str, str])
async def check_health() -> dict[str, str]:
    """Whether the process answers."""
    return {"status": "ok"}


@router.get("/readyz", "anyone", dict[str, str])
def check_readiness(request: Request) -> dict[str, str]:
    """Whether the database answers too."""
    service_of(request).check_ready()
    return {"status": "ready"}


@router.get("/metrics", "read", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/docs", "anyone", include_in_schema=False)
def get_docs() -> FileResponse:
    """Serve the page that documents the API."""
    return FileResponse(STATIC / "docs.html", headers={"Content-Security-Policy": DOCS_POLICY})
