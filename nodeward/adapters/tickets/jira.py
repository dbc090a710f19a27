"""Jira Cloud (REST v3) and Jira Data Center (REST v2). A ticket's mark is one of its labels."""

import json
import re
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

import httpx

from nodeward.adapters.tickets.backend import Ticket
from nodeward.adapters.tickets.client import Client, RefusedError, Timing, basic
from nodeward.adapters.tickets.idempotent import IdempotentTracker
from nodeward.adapters.tickets.text import cut_line, cut_middle
from nodeward.config.tickets import Jira
from nodeward.errors import ServiceError
from nodeward.model.tickets import TicketRef, TicketStatus
from nodeward.model.wording import listing, one_line

_MOST_TITLE = 255
# The limit is 32,767, and Cloud counts a document's JSON, where a character may take two.
_MOST_TEXT = 16_000
_PAGE = 100
_PERMISSIONS = ("CREATE_ISSUES", "ADD_COMMENTS", "TRANSITION_ISSUES")


def create(settings: Jira, timing: Timing) -> IdempotentTracker:
    return IdempotentTracker(JiraBackend(settings, timing), settings, timing)


class JiraBackend:
    name = "Jira"
    refs = re.compile(r"[A-Z]\w*-\d+", re.ASCII)

    def __init__(self, settings: Jira, timing: Timing) -> None:
        self._settings, self._cloud = settings, settings.edition == "cloud"
        token = settings.token.get_secret_value()
        self.client = Client(
            f"{settings.url}/rest/api/{3 if self._cloud else 2}",
            {"Authorization": basic(settings.user, token) if settings.user else f"Bearer {token}"},
            timing,
            secrets=[token],
            explain=_explain,
            is_anonymous=_is_anonymous,
        )

    async def find(self, mark: str) -> list[str]:
        # Oldest first, because a clone has the labels of its original.
        jql = f'project = "{self._settings.project}" AND labels = "{mark}" ORDER BY created ASC'
        path = "/search/jql" if self._cloud else "/search"
        issues = self._rows(path, "issues", jql=jql, fields="labels")
        return [issue["key"] async for issue in issues if mark in issue["fields"]["labels"]]

    async def read(self, ref: str) -> Ticket:
        issue = await self.client.get(f"/issue/{ref}", fields="status,resolution,description")
        fields, standing = issue["fields"], TicketStatus()
        if _is_closed(status := fields["status"]):
            resolution = (fields.get("resolution") or {}).get("name", "")
            # A team-managed project gives the resolution Done even to a status like "Won't do".
            done_status = _among(status["name"], self._settings.done_statuses)
            wanted = self._settings.done_resolutions
            done = done_status and (not wanted or _among(resolution, wanted))
            word = resolution if done_status and resolution else status["name"]
            standing = TicketStatus("done" if done else "dismissed", await self._closer(ref), word)
        key = issue["key"]
        return Ticket(key, self._page(key), standing, json.dumps(fields.get("description")))

    async def create(self, title: str, text: str, mark: str, footer: str) -> TicketRef:
        settings = self._settings
        fields = {
            **settings.fields,
            "project": {"key": settings.project},
            "issuetype": {"name": settings.issue_type},
            "summary": cut_line(title, _MOST_TITLE),
            "description": self._render(text, footer),
            "labels": [*settings.labels, mark],
        }
        key = (await self.client.send("POST", "/issue", {"fields": fields})).json()["key"]
        return TicketRef(key, self._page(key))

    async def has_comment(self, ref: str, footer: str) -> bool:
        comments = [row async for row in self._rows(f"/issue/{ref}/comment", "comments")]
        return any(footer in json.dumps(comment.get("body")) for comment in comments)

    async def comment(self, ref: str, text: str, footer: str) -> None:
        body = {"body": self._render(text, footer)}
        await self.client.send("POST", f"/issue/{ref}/comment", body)

    async def finish(self, ref: str) -> None:
        statuses, wanted = self._settings.done_statuses, self._settings.done_resolutions
        for way in await self._transitions(ref):
            if not (_is_closed(way["to"]) and _among(way["to"]["name"], statuses)):
                continue
            # Jira refuses a resolution where the transition's screen does not ask for one.
            asked = way.get("fields", {}).get("resolution")
            if not (asked and wanted):
                return await self._move(ref, way)
            for choice in asked.get("allowedValues", []):
                if _among(choice["name"], wanted):
                    return await self._move(ref, way, resolution={"name": choice["name"]})
        raise RefusedError("no transition leads to one of doneStatuses and doneResolutions")

    async def reopen(self, ref: str) -> None:
        ways = [way for way in await self._transitions(ref) if not _is_closed(way["to"])]
        if not ways:
            raise RefusedError("no transition leads back to an open status")
        await self._move(ref, min(ways, key=lambda w: w["to"]["statusCategory"]["key"] != "new"))

    async def reach(self) -> None:
        await self._project()

    async def check(self) -> list[str]:
        project, kind = self._settings.project, self._settings.issue_type
        kinds = [one_line(found["name"], 60) for found in (await self._project())["issueTypes"]]
        problems = []
        if kind not in kinds:
            problems.append(f'{project} has no issue type "{kind}". It has: {listing(kinds, 15)}')
        asked = {"projectKey": project, "permissions": ",".join(_PERMISSIONS)}
        held = (await self.client.get("/mypermissions", **asked))["permissions"]
        if lacking := [name for name in _PERMISSIONS if not held[name]["havePermission"]]:
            problems.append(f"in {project}, the account lacks {listing(lacking)}")
        return problems

    async def _project(self) -> Any:
        # Elsewhere, Jira may take a bad token for an anonymous visitor and answer 404.
        await self.client.get("/myself")
        try:
            return await self.client.get(f"/project/{self._settings.project}")
        except RefusedError as error:
            raise ServiceError(
                f"the account cannot see the project {self._settings.project}: {error}"
            ) from None

    async def _rows(self, path: str, name: str, **params: str | int) -> AsyncIterator[Any]:
        position: dict[str, str | int] = {}
        while True:
            page = await self.client.get(path, **params, **position, maxResults=_PAGE)
            for row in page[name]:
                yield row
            if token := page.get("nextPageToken"):
                position = {"nextPageToken": token}
            elif page[name] and page.get("startAt", 0) + len(page[name]) < page.get("total", 0):
                position = {"startAt": page["startAt"] + len(page[name])}
            else:
                return

    async def _closer(self, ref: str) -> str:
        issue = await self.client.get(f"/issue/{ref}", fields="status", expand="changelog")
        # Cloud lists the newest change first, and Data Center the oldest.
        changes = [
            (datetime.fromisoformat(change["created"]), change.get("author") or {})
            for change in issue.get("changelog", {}).get("histories", [])
            if any(item["field"] == "status" for item in change["items"])
        ]
        return str(max(changes, key=lambda c: c[0])[1].get("displayName", "")) if changes else ""

    async def _transitions(self, ref: str) -> list[Any]:
        found = await self.client.get(f"/issue/{ref}/transitions", expand="transitions.fields")
        return list(found["transitions"])

    async def _move(self, ref: str, way: Any, **fields: Any) -> None:
        body = {"transition": {"id": way["id"]}, **({"fields": fields} if fields else {})}
        await self.client.send("POST", f"/issue/{ref}/transitions", body)

    def _page(self, key: str) -> str:
        return f"{self._settings.browse_url or self._settings.url}/browse/{key}"

    def _render(self, text: str, footer: str) -> Any:
        if self._cloud:
            blocks = (("codeBlock", cut_middle(text, _MOST_TEXT)), ("paragraph", footer))
            content = [{"type": t, "content": [{"type": "text", "text": s}]} for t, s in blocks]
            return {"type": "doc", "version": 1, "content": content}
        # A macro could end the block, and [~name] may notify even from within it.
        inert = re.sub(r"\{(?=\w)|\[(?=~)", r"\g<0> ", text)
        return f"{{noformat}}\n{cut_middle(inert, _MOST_TEXT)}\n{{noformat}}\n{footer}"


def _is_anonymous(headers: httpx.Headers) -> bool:
    """With an expired token, a search answers 200 and finds nothing."""
    reason = headers.get("X-Seraph-LoginReason", "")
    has_failed = "AUTHENTICATED_FAILED" in reason or "AUTHENTICATION_DENIED" in reason
    return has_failed or headers.get("X-AUSERNAME") == "anonymous"


def _is_closed(status: Any) -> bool:
    return bool(status["statusCategory"]["key"] == "done")


def _among(name: str, names: list[str]) -> bool:
    return name.casefold() in map(str.casefold, names)


def _explain(reply: Any) -> str:
    fields = [f"{name}: {why}" for name, why in reply.get("errors", {}).items()]
    return " ".join([*reply.get("errorMessages", []), *fields])
