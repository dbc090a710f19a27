import hashlib
import json
import re

from aiohttp import web
from markdown_it import MarkdownIt

from .base import SECRET, StandIn

_API = "/api/v3"
_REPOSITORY = "example/hardware"


class GitHub(StandIn):
    section = "github"

    def __init__(self, *args, **keys):
        super().__init__(*args, **keys)
        self.may_push, self.not_modified = True, 0
        self.strangers, self.most_assignees = set(), 10

    def required_keys(self):
        return {"url": self.url + _API, "token": SECRET, "repository": _REPOSITORY}

    def routes(self):
        repository = _API + "/repos/{repository:[^/]+/[^/]+}"
        issue = repository + r"/issues/{number:\d+}"
        return [
            web.get(f"{_API}/user", self._user),
            web.get(f"{_API}/search/issues", self._search),
            web.get(repository, self._repository),
            web.get(f"{repository}/issues", self._list),
            web.post(f"{repository}/issues", self._create),
            web.get(repository + "/assignees/{login}", self._assignable),
            web.get(issue, self._read),
            web.patch(issue, self._update),
            web.get(f"{issue}/comments", self._comments),
            web.post(f"{issue}/comments", self._comment),
        ]

    def closed_as(self, done):
        return {"state_reason": "completed" if done else "not_planned"}

    def markup(self, ticket):
        live = [ticket.title]
        for text in (ticket.body, *ticket.comments):
            live += [token.content for token in MarkdownIt().parse(text) if token.type != "fence"]
        return re.findall(r"[@#]\w+|`", live[0]) + re.findall(r"[@#*\[]|://", " ".join(live[1:]))

    def _visit(self, request):
        if request.match_info["repository"] != _REPOSITORY or not self.may_see:
            raise self.refuse(web.HTTPNotFound, "Not Found")

    def _ticket(self, request):
        ticket = self.numbered(request.match_info["number"])
        if ticket and "transferred_to" in ticket.fields:
            home = ticket.fields["transferred_to"]
            if request.match_info["repository"] != home:
                raise web.HTTPMovedPermanently(f"{_API}/repos/{home}/issues/{ticket.number}")
            return ticket
        self._visit(request)
        if not ticket:
            raise self.refuse(web.HTTPGone, "This issue was deleted")
        return ticket

    def _issue(self, ticket):
        fields = ticket.fields
        home = fields.get("transferred_to", _REPOSITORY)
        return {
            "number": ticket.number,
            "repository_url": f"{self.url}{_API}/repos/{home}",
            "html_url": f"{self.url}/{home}/issues/{ticket.number}",
            "body": ticket.body or None,
            "user": {"login": fields.get("user", "nodeward")},
            "state": "open" if ticket.open else "closed",
            "state_reason": None if ticket.open else fields["state_reason"],
            "closed_by": None if ticket.open else {"login": ticket.closed_by},
            **({"pull_request": {}} if fields.get("pull_request") else {}),
        }

    def _page(self, request, rows):
        size = min(int(request.query.get("per_page", 30)), self.page_size)
        page = int(request.query.get("page", 1))
        link = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
        headers = {"Link": link} if page * size < len(rows) else {}
        return web.json_response(rows[(page - 1) * size : page * size], headers=headers)

    async def _user(self, request):
        return web.json_response({"login": "nodeward"})

    async def _repository(self, request):
        self._visit(request)
        permissions = {"push": self.may_push}
        return web.json_response(
            {"has_issues": True, "archived": False, "permissions": permissions}
        )

    async def _list(self, request):
        """It does not lag, and has pull requests in it."""
        self._visit(request)
        state, creator = request.query.get("state", "open"), request.query.get("creator")
        rows = [
            issue
            for issue in map(self._issue, reversed(self.tickets))
            if state in ("all", issue["state"]) and creator in (None, issue["user"]["login"])
        ]
        return self._page(request, rows)

    async def _search(self, request):
        """It goes by words, so it finds more than was asked for."""
        if not re.fullmatch(r'repo:\S+ is:issue author:\S+ in:body "[\w-]+"', request.query["q"]):
            raise self.refuse(web.HTTPUnprocessableEntity, "Validation Failed")
        items = [self._issue(ticket) for ticket in self.indexed()]
        return web.json_response({"items": items, "incomplete_results": False})

    async def _create(self, request):
        self._visit(request)
        given = await request.json()
        title, body = given.pop("title"), given.pop("body")
        if not 0 < len(title) <= 256 or len(body) > 65536:
            raise self.refuse(web.HTTPUnprocessableEntity, "Validation Failed")
        assignees = given.get("assignees", []) if self.may_push else []
        if self.strangers.intersection(assignees) or len(assignees) > self.most_assignees:
            errors = [{"resource": "Issue", "field": "assignees", "code": "invalid"}]
            return web.json_response({"message": "Validation Failed", "errors": errors}, status=422)
        ticket = self.add(title, body, **(given if self.may_push else {}))
        return web.json_response(self._issue(ticket), status=201)

    async def _assignable(self, request):
        return web.Response(status=404 if request.match_info["login"] in self.strangers else 204)

    async def _read(self, request):
        issue = self._issue(self._ticket(request))
        etag = f'W/"{hashlib.sha256(json.dumps(issue).encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            self.not_modified += 1
            return web.Response(status=304)
        return web.json_response(issue, headers={"ETag": etag})

    async def _update(self, request):
        ticket, given = self._ticket(request), await request.json()
        if not (self.may_reopen if given["state"] == "open" else self.may_close):
            raise self.refuse(web.HTTPUnprocessableEntity, "Validation Failed")
        ticket.open, ticket.closed_by = given["state"] == "open", "nodeward"
        ticket.fields["state_reason"] = given["state_reason"]
        return web.json_response(self._issue(ticket))

    async def _comments(self, request):
        return self._page(request, [{"body": text} for text in self._ticket(request).comments])

    async def _comment(self, request):
        ticket, body = self._ticket(request), (await request.json())["body"]
        if not self.may_comment:
            raise self.refuse(web.HTTPForbidden, "Unable to create comment: issue is locked.")
        if len(body) > 65536:
            raise self.refuse(web.HTTPUnprocessableEntity, "Validation Failed")
        ticket.comments.append(body)
        return web.json_response({}, status=201)
