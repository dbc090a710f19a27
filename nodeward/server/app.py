"""The web application: its routes, and the reply to each kind of error."""

from collections.abc import Awaitable, Callable, Sequence

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import ClientDisconnect

from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.errors import BadRequestError, NodewardError, NotFoundError, RefusedError
from nodeward.model.wording import one_line
from nodeward.server.alertmanager import Webhook
from nodeward.server.api import operator_api
from nodeward.server.clusters import Cluster
from nodeward.server.fleet import fleet_api
from nodeward.server.fleet_page import fleet_page
from nodeward.server.headers import SafeHeaders
from nodeward.server.history import history_api
from nodeward.server.limits import ALERTS_PATH, Limits
from nodeward.server.metrics import Metrics
from nodeward.server.page_needs import choose_wording
from nodeward.server.receiver import Receipt, Receiver
from nodeward.server.refusals import Refusals
from nodeward.server.report import report_api
from nodeward.server.routes import enforcer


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
    # This applies to every route that is added from here on.
    app.router.dependencies.append(Depends(enforcer(config, clusters, policies)))
    app.router.dependencies.append(Depends(choose_wording))
    receiver = Receiver(clusters, config, policies, metrics)
    refusals = Refusals(metrics, receiver.show_refusal)

    async def refuse(request: Request, error: Exception) -> Response:
        refusals.record(request.scope["path"], *_describe(error))
        return await _explain(request, error)

    app.add_middleware(Limits, config=config, refuse=refuse)
    app.add_middleware(SafeHeaders)
    for kind in (NodewardError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, refuse)

    @app.post(ALERTS_PATH)
    async def alertmanager(request: Request) -> Receipt:
        """Answers 200 only once Temporal holds every alert."""
        return await receiver.receive(Webhook(request.stream()))

    # Routes are tried in order, so these come after the webhook.
    app.include_router(operator_api())
    app.include_router(fleet_api(config))
    app.include_router(report_api())
    app.include_router(history_api())
    app.include_router(fleet_page(config))

    @app.get("/api/v1/openapi.json", include_in_schema=False)
    async def openapi() -> JSONResponse:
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
    status, detail = _describe(error)
    return JSONResponse({"detail": detail}, status, getattr(error, "headers", None))


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ClientDisconnect):
        return 400, "The client closed the connection before the end of the body."
    if isinstance(error, RequestValidationError):
        problems = (
            str(p.get("ctx", {}).get("error") or f"{'.'.join(map(str, p['loc']))}: {p['msg']}")
            for p in error.errors()
        )
        return 400, one_line("; ".join(problems), 2000)
    # Alertmanager retries no 4xx, so whatever may pass must be a 5xx.
    codes = {BadRequestError: 400, RefusedError: 403, NotFoundError: 404}
    code = next((code for kind, code in codes.items() if isinstance(error, kind)), 503)
    return code, one_line(str(error), 2000)
