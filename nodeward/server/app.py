"""The web application: its routes, and the reply to each kind of error."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect

from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.errors import BadRequestError, NodewardError, NotFoundError
from nodeward.model.wording import one_line
from nodeward.server.alertmanager import parse_webhook
from nodeward.server.api import operator_api
from nodeward.server.clusters import Cluster
from nodeward.server.fleet import fleet_api
from nodeward.server.fleet_page import fleet_page
from nodeward.server.guards import BodyLimit, admit_operator, admit_sender
from nodeward.server.headers import SafeHeaders
from nodeward.server.metrics import Metrics
from nodeward.server.receiver import Receipt, Receiver
from nodeward.server.report import report_api


def create_app(
    config: Config,
    clusters: Sequence[Cluster],
    policies: LivePolicies,
    require_ready: Callable[[], Awaitable[None]],
    metrics: Metrics | None = None,
) -> FastAPI:
    metrics = metrics or Metrics(clusters)
    metrics.expect_alerts()
    app = create_probes(require_ready, metrics)
    app.include_router(operator_api(config, clusters, policies))
    app.include_router(fleet_api(config, clusters))
    app.include_router(report_api(config, clusters))
    app.include_router(fleet_page(config))
    app.add_middleware(BodyLimit)
    app.add_middleware(SafeHeaders)
    app.add_exception_handler(RequestValidationError, _explain)
    app.add_exception_handler(ClientDisconnect, _explain)
    receiver = Receiver(clusters, config.node_labels, policies)

    @app.post("/webhooks/alertmanager")
    async def alertmanager(request: Request) -> Receipt:
        """Answers 200 only once Temporal holds every alert."""
        admit_sender(request, config)
        webhook = await asyncio.to_thread(parse_webhook, await request.body())
        try:
            receipt = await receiver.receive(webhook)
        except NodewardError:
            metrics.count_alerts(refused=len(webhook.alerts))
            raise
        metrics.count_alerts(
            stored=receipt.stored,
            repeated=receipt.repeated,
            unmatched=receipt.unmatched,
            unreadable=len(webhook.unreadable),
        )
        return receipt

    @app.get("/api/v1/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> JSONResponse:
        admit_operator(request, config)
        return JSONResponse(app.openapi())

    return app


def create_probes(require_ready: Callable[[], Awaitable[None]], metrics: Metrics) -> FastAPI:
    """The routes that need no token. They are all that a worker serves."""
    app = FastAPI(title="nodeward", openapi_url=None)
    app.add_middleware(GZipMiddleware, minimum_size=2000, compresslevel=5)
    app.add_exception_handler(NodewardError, _explain)

    @app.get("/healthz")
    async def healthz() -> str:
        return "ok"

    @app.get("/readyz")
    async def readyz() -> str:
        await require_ready()
        return "ok"

    @app.get("/metrics", name="metrics")
    async def scrape() -> Response:
        return Response(await metrics.scrape(), media_type=CONTENT_TYPE_LATEST)

    return app


async def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        problems = (
            str(p.get("ctx", {}).get("error") or f"{'.'.join(map(str, p['loc']))}: {p['msg']}")
            for p in error.errors()
        )
        return JSONResponse({"detail": one_line("; ".join(problems), 2000)}, 400)
    # Alertmanager retries no 4xx, so whatever may pass must be a 5xx.
    codes = {BadRequestError: 400, ClientDisconnect: 400, NotFoundError: 404}
    return JSONResponse({"detail": one_line(str(error), 2000)}, codes.get(type(error), 503))
