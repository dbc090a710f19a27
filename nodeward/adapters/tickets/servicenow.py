"""ServiceNow's Table API, on any table that extends task. A ticket's mark is its correlation_id."""

import re
from typing import Any

from nodeward.adapters.tickets.backend import Ticket
from nodeward.adapters.tickets.client import Client, RefusedError, Timing, basic
from nodeward.adapters.tickets.idempotent import IdempotentTracker
from nodeward.adapters.tickets.text import cut_line, cut_middle
from nodeward.config.tickets import ServiceNow
from nodeward.errors import ServiceError
from nodeward.model.tickets import TicketRef, TicketStatus
from nodeward.model.wording import listing

_MOST_TITLE = 160
# With the footer, 4,000.
_MOST_TEXT = 3900
_PAGE = 100
_MOST_PAGES = 10
_READ = "sys_id,number,state,active,close_code,resolved_by,closed_by,description"
_BASIC_RESTRICTED = (
    '. To log in with a password, the account must be "Web service access only", '
    "or have the role snc_basic_auth_api_access"
)


def create(settings: ServiceNow, timing: Timing) -> IdempotentTracker:
    return IdempotentTracker(ServiceNowBackend(settings, timing), settings, timing)


class ServiceNowBackend:
    name = "ServiceNow"
    # The number is for people. Only the sys_id is sure to be unique.
    refs = re.compile(r"[^/]*/[0-9a-f]{32}")

    def __init__(self, settings: ServiceNow, timing: Timing) -> None:
        self._settings = settings
        given = settings.password or settings.api_key
        secret, user = given.get_secret_value() if given else "", settings.user
        self.client = Client(
            f"{settings.url}/api/now/table/{settings.table}",
            {"Authorization": basic(user, secret)} if user else {"x-sn-apikey": secret},
            timing,
            secrets=[secret],
            explain=_explain,
            login_hint=_BASIC_RESTRICTED if user else "",
        )

    async def find(self, mark: str) -> list[str]:
        table, found = self._settings.table, []
        for offset in range(0, _MOST_PAGES * _PAGE, _PAGE):
            params: dict[str, str | int] = {
                "sysparm_query": f"correlation_id={mark}^ORDERBYsys_created_on",
                "sysparm_fields": "sys_id,number,correlation_id",
                "sysparm_limit": _PAGE,
                "sysparm_offset": offset,
            }
            reply = await self.client.send("GET", params=params)
            rows = reply.json()["result"]
            if any("correlation_id" not in row for row in rows):
                raise ServiceError(f"the account sees no correlation_id in {table}, and needs it")
            # A condition that ServiceNow does not understand is dropped, and all rows match.
            found += [_ref(row) for row in rows if row["correlation_id"] == mark]
            # Access rules filter rows after paging, so an empty page may not be the last.
            total = reply.headers.get("X-Total-Count")
            if found or (offset + _PAGE >= int(total) if total else not rows):
                return found
        raise ServiceError(f"ServiceNow ignores a query of {table} by correlation_id")

    async def read(self, ref: str) -> Ticket:
        row, shown = await self._row(ref, _READ)
        standing = self._status(row, shown)
        return Ticket(_ref(row), self._page(row), standing, row.get("description", ""))

    async def create(self, title: str, text: str, mark: str, footer: str) -> TicketRef:
        group = self._settings.assignment_group
        body = {
            **self._settings.fields,
            **({"assignment_group": group} if group else {}),
            "short_description": cut_line(_escape_markup(title), _MOST_TITLE),
            "description": _render(text, footer),
            "correlation_id": mark,
        }
        row = (await self.client.send("POST", body=body)).json()["result"]
        return TicketRef(_ref(row), self._page(row))

    async def has_comment(self, ref: str, footer: str) -> bool:
        # A journal's entries come as its display value. Few accounts may read sys_journal_field.
        journal = self._settings.journal
        _, shown = await self._row(ref, f"sys_id,{journal}")
        if journal not in shown:
            raise RefusedError(
                f"the account cannot read {journal}, so nodeward might post a comment twice"
            )
        return footer in shown[journal]

    async def comment(self, ref: str, text: str, footer: str) -> None:
        await self.client.send("PATCH", _path(ref), {self._settings.journal: _render(text, footer)})

    async def finish(self, ref: str) -> None:
        settings = self._settings
        code = {"close_code": settings.done_codes[0]} if settings.done_codes else {}
        await self._set(ref, settings.done_states[0], close_notes="Closed by nodeward.", **code)

    async def reopen(self, ref: str) -> None:
        await self._set(ref, self._settings.reopen_state)

    async def reach(self) -> None:
        await self._sample(["sys_id"])

    async def check(self) -> list[str]:
        settings = self._settings
        needed = ["number", "state", "correlation_id", "description", settings.journal]
        needed += ["close_code"] if settings.done_codes else []
        needed += settings.fields
        rows = await self._sample(needed)
        if lacking := [name for name in needed if rows and name not in rows[0]]:
            return [f"in {settings.table}, the account sees no {listing(lacking)}"]
        return []

    async def _sample(self, fields: list[str]) -> list[Any]:
        try:
            found = await self.client.get("", sysparm_fields=",".join(fields), sysparm_limit=1)
        except RefusedError as error:
            raise ServiceError(
                f"the account cannot read the table {self._settings.table}: {error}"
            ) from None
        return list(found["result"])

    async def _row(self, ref: str, fields: str) -> tuple[dict[str, str], dict[str, str]]:
        """The stored values, and those that people are shown."""
        found = await self.client.get(
            _path(ref), sysparm_fields=fields, sysparm_display_value="all"
        )
        both = found["result"].items()
        return (
            {name: field["value"] or "" for name, field in both},
            {name: field["display_value"] or "" for name, field in both},
        )

    async def _set(self, ref: str, state: str, **more: str) -> None:
        reply = await self.client.send("PATCH", _path(ref), {"state": state, **more})
        # A field that the account may not write is skipped, and the answer is still 200.
        if reply.json()["result"]["state"] != state:
            raise RefusedError(f"ServiceNow does not let the account set its state to {state}")

    def _status(self, row: dict[str, str], shown: dict[str, str]) -> TicketStatus:
        settings, state = self._settings, row["state"]
        by = shown.get("resolved_by") or shown.get("closed_by", "")
        if state in settings.done_states:
            codes = [code.casefold() for code in settings.done_codes]
            done = not codes or row.get("close_code", "").casefold() in codes
            word = shown.get("close_code") or shown["state"]
            return TicketStatus("done" if done else "dismissed", by, word)
        if state in settings.dismissed_states or row.get("active") == "false":
            return TicketStatus("dismissed", by, shown["state"])
        return TicketStatus()

    def _page(self, row: Any) -> str:
        return f"{self._settings.url}/{self._settings.table}.do?sys_id={row['sys_id']}"


def _ref(row: Any) -> str:
    return f"{row.get('number', '').replace('/', '-')}/{row['sys_id']}"


def _path(ref: str) -> str:
    return f"/{ref.partition('/')[2]}"


def _escape_markup(text: str) -> str:
    """ServiceNow has no escapes, so a space breaks [code], @[a mention], a script and a link."""
    return re.sub(r"(?i)\[(?=/?code)|@(?=\[)|javascript(?=:)|:(?=//)", r"\g<0> ", text)


def _render(text: str, footer: str) -> str:
    return f"{cut_middle(_escape_markup(text), _MOST_TEXT)}\n\n{footer}"


def _explain(reply: Any) -> str:
    return ": ".join(filter(None, (reply["error"]["message"], reply["error"].get("detail"))))
