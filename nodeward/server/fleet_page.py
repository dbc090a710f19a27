"""Serves the files in `page/`, and signs people in and out."""

import hmac
import time
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import Field, SecretStr

from nodeward.config.models import Config
from nodeward.config.roles import Role
from nodeward.errors import BadRequestError, NotFoundError
from nodeward.model.wording import one_line
from nodeward.server import sessions
from nodeward.server.access import Caller
from nodeward.server.guards import LONGEST_NAME, admit_operator, require_own_page
from nodeward.server.headers import unless_unchanged
from nodeward.server.page_needs import Choices, choices_for
from nodeward.server.routes import CallersAccess
from nodeward.views.models import View

_FOLDER = Path(__file__).with_name("page")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


class SignIn(View):
    token: str = Field(max_length=4096)
    name: str = Field(default="", max_length=4096)


class Session(View):
    # Empty where nothing proves a name. The page then asks for one.
    name: str
    can_sign_out: bool
    # The highest role, and what it may change somewhere. Each pool and node has a `may` of its own.
    role: Role
    may: list[str]
    choices: Choices | None = None


def fleet_page(config: Config) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    page = (_FOLDER / "index.html").read_text(encoding="utf-8")
    files = {file.name: file.read_bytes() for file in _FOLDER.iterdir() if file.suffix in _TYPES}

    @router.get("/")
    async def index(request: Request) -> HTMLResponse:
        try:
            admit_operator(request, config)
        except HTTPException as refusal:
            if refusal.status_code != 401:
                raise
            return HTMLResponse(page.replace("<body>", '<body class="out">'), 401, _CHALLENGE)
        return HTMLResponse(page)

    @router.get("/page/{name}")
    async def file(request: Request, name: str) -> Response:
        """These hold no data, and the sign-in form needs them."""
        if name not in files:
            raise NotFoundError("The page has no such file.")
        return unless_unchanged(request, files[name], _TYPES[Path(name).suffix])

    @router.get("/session")
    async def session(request: Request, access: CallersAccess) -> Session:
        known = _session(access.caller, can_sign_out=bool(sessions.signed_in(request, config)))
        known.choices = choices_for(access)
        return known

    @router.post("/session")
    async def sign_in(request: Request, response: Response, body: SignIn) -> Session:
        require_own_page(request)
        caller, token = _identify(body, config)
        cookie = sessions.seal(caller.name, token, time.time())
        _set_cookie(request, response, cookie, sessions.LIFETIME)
        return _session(caller, can_sign_out=True)

    @router.delete("/session", status_code=204)
    async def sign_out(request: Request, response: Response) -> None:
        require_own_page(request)
        _set_cookie(request, response, "", 0)

    return router


def _session(caller: Caller, *, can_sign_out: bool) -> Session:
    return Session(
        name=caller.name, can_sign_out=can_sign_out, role=caller.role, may=caller.actions
    )


def _identify(given: SignIn, config: Config) -> tuple[Caller, SecretStr]:
    def is_given(token: SecretStr) -> bool:
        return hmac.compare_digest(given.token.strip().encode(), token.get_secret_value().encode())

    for name, personal in config.personal_tokens.items():
        if is_given(personal.token):
            return Caller(name, [personal]), personal.token
    if not (config.api_token and is_given(config.api_token)):
        raise HTTPException(401, "That is neither the apiToken nor a personal token.", _CHALLENGE)
    if not (name := one_line(given.name, LONGEST_NAME)):
        raise BadRequestError("That token is shared, so give your name too.")
    return Caller(name), config.api_token


def _set_cookie(request: Request, response: Response, value: str, seconds: int) -> None:
    # Whoever lies about the scheme only loses their own cookie.
    schemes = (request.headers.get(name, "") for name in ("origin", "x-forwarded-proto"))
    response.set_cookie(
        sessions.COOKIE,
        value,
        max_age=seconds,
        # With no path, the browser takes the page's own, whatever prefix a proxy gives it.
        path=None,
        secure=any(scheme.startswith("https") for scheme in schemes),
        httponly=True,
        samesite="strict",
    )
