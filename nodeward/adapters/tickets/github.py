"""GitHub Issues, on github.com or an Enterprise server. A ticket's mark is in its body."""

import logging
import re
from typing import Any
from urllib.parse import quote

from nodeward.adapters.tickets.backend import Ticket
from nodeward.adapters.tickets.client import Client, RefusedError, Timing
from nodeward.adapters.tickets.idempotent import IdempotentTracker
from nodeward.adapters.tickets.text import cut_line, cut_middle
from nodeward.config.tickets import GitHub
from nodeward.errors import ServiceError
from nodeward.model.tickets import TicketRef, TicketStatus
from nodeward.model.wording import listing

log = logging.getLogger(__name__)

_MOST_TITLE = 256
_MOST_TEXT = 65_000
_PAGE = 100
# The list of issues does not lag as the search does, so the newest are looked for there.
_NEWEST_PAGES = 3
_MOST_REMEMBERED = 2000


def create(settings: GitHub, timing: Timing) -> IdempotentTracker:
    return IdempotentTracker(GitHubBackend(settings, timing), settings, timing)


class GitHubBackend:
    name = "GitHub"
    # With the number alone, a change of repository would lead to somebody else's issue.
    refs = re.compile(r"[\w-]+/[\w.-]+#\d+", re.ASCII)

    def __init__(self, settings: GitHub, timing: Timing) -> None:
        self._settings, self._repository = settings, f"/repos/{settings.repository}"
        headers = {
            "Authorization": f"Bearer {settings.token.get_secret_value()}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        self.client = Client(settings.url, headers, timing, explain=_explain, serial_writes=True)
        self._login = ""
        # Each issue as last read, with its ETag: "not modified" costs nothing of the rate limit.
        self._seen: dict[str, tuple[str, Ticket]] = {}

    async def find(self, mark: str) -> list[str]:
        login = self._login = self._login or (await self.client.get("/user"))["login"]

        def ours(issues: list[Any]) -> list[str]:
            # Anybody may copy a mark into an issue, and then close that as done.
            return [
                _ref(issue)
                for issue in issues
                if mark in (issue["body"] or "")
                and "pull_request" not in issue
                and issue["user"]["login"] == login
            ]

        newest = {"state": "all", "creator": login, "sort": "created", "direction": "desc"}
        issues, more = await self._list(f"{self._repository}/issues", newest, _NEWEST_PAGES)
        if (found := ours(issues)) or not more:
            return found
        query = f'repo:{self._settings.repository} is:issue author:{login} in:body "{mark}"'
        older = await self.client.get("/search/issues", q=query, per_page=_PAGE)
        if not (found := ours(older["items"])) and older["incomplete_results"]:
            raise ServiceError("GitHub's search ran out of time")
        return found

    async def read(self, ref: str) -> Ticket:
        etag, ticket = self._seen.get(ref, ("", None))
        headers = {"If-None-Match": etag} if etag else {}
        reply = await self.client.send("GET", _path(ref), headers=headers)
        if ticket and reply.status_code == 304:
            return ticket
        issue = reply.json()
        ticket = Ticket(_ref(issue), issue["html_url"], _status(issue), issue["body"] or "")
        self._seen[ref] = reply.headers.get("ETag", ""), ticket
        if len(self._seen) > _MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return ticket

    async def create(self, title: str, text: str, mark: str, footer: str) -> TicketRef:
        # A title has no way to escape a mention, a reference or a code span.
        inert = re.sub(r"[@#](?=\w)", r"\g<0> ", title).replace("`", "'")
        body = {
            "title": cut_line(inert, _MOST_TITLE),
            "body": _render(text, footer),
            "labels": self._settings.labels,
        }
        path, assignees = f"{self._repository}/issues", self._settings.assignees
        while True:
            try:
                issue = (
                    await self.client.send("POST", path, body | {"assignees": assignees})
                ).json()
                return TicketRef(_ref(issue), issue["html_url"])
            except RefusedError as error:
                # One assignee who has left makes GitHub refuse the whole issue.
                if error.status != 422 or not assignees:
                    raise
                left_out = await self._unassignable(assignees) or assignees
                log.warning("A ticket is not assigned to %s: %s", listing(left_out), error)
                assignees = [login for login in assignees if login not in left_out]

    async def has_comment(self, ref: str, footer: str) -> bool:
        comments, _ = await self._list(f"{_path(ref)}/comments", {})
        return any(footer in (comment["body"] or "") for comment in comments)

    async def comment(self, ref: str, text: str, footer: str) -> None:
        await self.client.send("POST", f"{_path(ref)}/comments", {"body": _render(text, footer)})

    async def finish(self, ref: str) -> None:
        await self._set(ref, "closed", "completed")

    async def reopen(self, ref: str) -> None:
        await self._set(ref, "open", "reopened")

    async def reach(self) -> None:
        await self._describe()

    async def check(self) -> list[str]:
        settings, problems = self._settings, []
        await self.client.get("/user")
        repository = await self._describe()
        await self.client.get(f"{self._repository}/issues", per_page=1)
        if repository["archived"]:
            problems.append(f"{settings.repository} is archived, so no issue can be opened in it")
        if (settings.labels or settings.assignees) and not repository["permissions"]["push"]:
            problems.append(
                f"the account cannot push to {settings.repository}, "
                "so GitHub would drop the labels and assignees"
            )
        elif strangers := await self._unassignable(settings.assignees):
            problems.append(
                f"GitHub cannot assign {listing(strangers)} in {settings.repository}. "
                "Give them access, or take them out of assignees"
            )
        return problems

    async def _unassignable(self, logins: list[str]) -> list[str]:
        found = []
        for login in logins:
            try:
                await self.client.send("GET", f"{self._repository}/assignees/{quote(login, '')}")
            except RefusedError:
                found.append(login)
        return found

    async def _describe(self) -> Any:
        name = self._settings.repository
        try:
            repository = await self.client.get(self._repository)
        except RefusedError as error:
            raise ServiceError(f"the token cannot see the repository {name}: {error}") from None
        if not repository["has_issues"]:
            raise ServiceError(f"issues are turned off in {name}")
        return repository

    async def _list(
        self, path: str, params: dict[str, str], most_pages: int | None = None
    ) -> tuple[list[Any], bool]:
        """The rows, and whether there are more."""
        reply = await self.client.send("GET", path, params={**params, "per_page": _PAGE})
        rows, pages = list(reply.json()), 1
        while (following := reply.links.get("next")) and pages != most_pages:
            reply = await self.client.send("GET", str(reply.url.join(following["url"])))
            rows += reply.json()
            pages += 1
        return rows, bool(following)

    async def _set(self, ref: str, state: str, reason: str) -> None:
        await self.client.send("PATCH", _path(ref), {"state": state, "state_reason": reason})


def _ref(issue: Any) -> str:
    """It follows an issue that was transferred."""
    owner, name = issue["repository_url"].split("/")[-2:]
    return f"{owner}/{name}#{issue['number']}"


def _path(ref: str) -> str:
    return f"/repos/{ref.replace('#', '/issues/')}"


def _status(issue: Any) -> TicketStatus:
    if issue["state"] == "open":
        return TicketStatus()
    reason = (issue.get("state_reason") or "closed").replace("_", " ")
    by = (issue.get("closed_by") or {}).get("login", "")
    return TicketStatus("done" if reason == "completed" else "dismissed", by, reason)


def _render(text: str, footer: str) -> str:
    # Nothing in a fenced block is markup, and only three backticks could end it.
    inert = re.sub(r"`{3,}", "'''", text)
    return f"```text\n{cut_middle(inert, _MOST_TEXT)}\n```\n<sub>{footer}</sub>"


def _explain(reply: Any) -> str:
    details = [
        e if isinstance(e, str) else e.get("message") or f"{e.get('field')} is {e.get('code')}"
        for e in reply.get("errors", [])
    ]
    return ": ".join([reply["message"], *details])
