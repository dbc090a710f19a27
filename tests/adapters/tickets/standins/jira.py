import json
import re
from datetime import UTC, datetime

from aiohttp import web

from .base import SECRET, StandIn, basic

_CATEGORIES = {
    "In Progress": "indeterminate",
    "To Do": "new",
    "Cancelled": "done",
    "Done": "done",
}
_RESOLUTIONS = ["Won't Do", "Duplicate", "Done", "Cannot Reproduce"]


def _status(name):
    return {"name": name, "statusCategory": {"key": _CATEGORIES[name]}}


class _Jira(StandIn):
    section = "jira"
    # Whether the transition to Done has a screen with the resolution on it.
    asks_resolution: bool

    def routes(self):
        api, issue = self.api, self.api + r"/issue/HW-{number:\d+}"
        return [
            web.get(f"{api}/myself", self._myself),
            web.get(f"{api}/mypermissions", self._permissions),
            web.get(f"{api}/project/{{key}}", self._project),
            web.get(f"{api}{self.search}", self._search),
            web.post(f"{api}/issue", self._create),
            web.get(issue, self._read),
            web.get(f"{issue}/comment", self._comments),
            web.post(f"{issue}/comment", self._comment),
            web.get(f"{issue}/transitions", self._transitions),
            web.post(f"{issue}/transitions", self._move),
        ]

    def complaint(self, message):
        return {"errorMessages": [message], "errors": {}}

    def stranger(self, request, given):
        """A bad token makes an anonymous visitor, who may search and finds nothing."""
        if request.path.endswith(self.search):
            return web.json_response({"issues": [], "isLast": True}, headers=self.anonymous)
        if "/issue" in request.path:
            status = 404 if request.method == "GET" else 400
            return web.json_response(self.complaint("No."), status=status, headers=self.anonymous)
        return super().stranger(request, given)

    def closed_as(self, done):
        return {"status": "Done", "resolution": "Done" if done else "Duplicate"}

    def _ticket(self, request):
        if ticket := self.numbered(request.match_info["number"]):
            return ticket
        raise self.refuse(web.HTTPNotFound, "Issue does not exist or you may not see it.")

    def _counted(self, request, name, rows):
        start = int(request.query.get("startAt", 0))
        page = rows[start : start + self.page_size]
        return {name: page, "startAt": start, "maxResults": self.page_size, "total": len(rows)}

    async def _myself(self, request):
        return web.json_response({"displayName": "nodeward"})

    async def _permissions(self, request):
        held = {
            "CREATE_ISSUES": True,
            "ADD_COMMENTS": self.may_comment,
            "TRANSITION_ISSUES": self.may_close,
        }
        asked = request.query["permissions"].split(",")
        return web.json_response({"permissions": {p: {"havePermission": held[p]} for p in asked}})

    async def _project(self, request):
        if request.match_info["key"] != "HW" or not self.may_see:
            raise self.refuse(web.HTTPNotFound, "No project could be found.")
        return web.json_response({"issueTypes": [{"name": "Task"}, {"name": "Repair"}]})

    async def _search(self, request):
        jql = r'project = "\w+" AND labels = "([\w-]+)" ORDER BY created ASC'
        if not (asked := re.fullmatch(jql, request.query["jql"])):
            raise self.refuse(web.HTTPBadRequest, "Error in the JQL Query")
        names = request.query.get("fields", "").split(",")
        rows = [self._issue(t, names) for t in self.indexed() if asked[1] in t.fields["labels"]]
        return web.json_response(self.results(request, rows))

    def _issue(self, ticket, names):
        resolution = None if ticket.open else ticket.fields["resolution"]
        fields = {
            "labels": ticket.fields["labels"],
            "description": self.stored(ticket.body),
            "status": _status("To Do" if ticket.open else ticket.fields["status"]),
            "resolution": resolution and {"name": resolution},
        }
        return {"key": f"HW-{ticket.number}", "fields": {n: fields[n] for n in names if n}}

    async def _create(self, request):
        fields = (await request.json())["fields"]
        summary = fields.pop("summary")
        if fields["project"] != {"key": "HW"} or not self.may_see:
            raise self.refuse(web.HTTPBadRequest, "valid project is required")
        if fields["issuetype"]["name"] not in ("Task", "Repair"):
            raise self.refuse(web.HTTPBadRequest, "Specify a valid issue type")
        if not 0 < len(summary.encode("utf-16-le")) // 2 <= 255 or "\n" in summary:
            raise self.refuse(web.HTTPBadRequest, "The summary is invalid")
        if any(" " in label for label in fields["labels"]):
            raise self.refuse(web.HTTPBadRequest, "A label can't contain spaces")
        ticket = self.add(summary, self._text(fields.pop("description")), **fields)
        return web.json_response({"key": f"HW-{ticket.number}"}, status=201)

    def _text(self, given):
        counted = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        if len(counted.encode("utf-16-le")) // 2 > 32767:
            raise self.refuse(web.HTTPBadRequest, "The entered text is too long")
        return self.accepted(given)

    async def _read(self, request):
        ticket = self._ticket(request)
        issue = self._issue(ticket, request.query["fields"].split(","))
        if request.query.get("expand") == "changelog":
            changes = [("triage", "status"), (ticket.closed_by, "status"), ("auditor", "labels")]
            histories = [
                {
                    "author": {"displayName": who},
                    "created": f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S.000%z}",
                    "items": [{"field": what}],
                }
                for at, (who, what) in enumerate(changes, int(ticket.created))
            ]
            issue["changelog"] = {"histories": histories[:: self.history_order]}
        return web.json_response(issue)

    async def _comments(self, request):
        rows = [{"body": self.stored(text)} for text in self._ticket(request).comments]
        return web.json_response(self._counted(request, "comments", rows))

    async def _comment(self, request):
        ticket = self._ticket(request)
        if not self.may_comment:
            raise self.refuse(web.HTTPBadRequest, "You do not have permission to comment")
        ticket.comments.append(self._text((await request.json())["body"]))
        return web.json_response({}, status=201)

    def _ways(self, ticket):
        if ticket.open:
            return ["In Progress", "Cancelled", *(["Done"] if self.may_close else [])]
        return ["Cancelled", *(["In Progress", "To Do"] if self.may_reopen else [])]

    async def _transitions(self, request):
        ways = [{"id": to, "to": _status(to)} for to in self._ways(self._ticket(request))]
        if request.query.get("expand") == "transitions.fields":
            screen = {"resolution": {"allowedValues": [{"name": name} for name in _RESOLUTIONS]}}
            for way in ways:
                way["fields"] = screen if way["id"] == "Done" and self.asks_resolution else {}
        return web.json_response({"transitions": ways})

    async def _move(self, request):
        ticket, body = self._ticket(request), await request.json()
        to, given = body["transition"]["id"], body.get("fields", {}).get("resolution")
        if to not in self._ways(ticket) or bool(given) != (to == "Done" and self.asks_resolution):
            raise self.refuse(web.HTTPBadRequest, "The transition or its fields are not valid")
        ticket.open, ticket.closed_by = _CATEGORIES[to] != "done", "nodeward"
        ticket.fields |= {"status": to, "resolution": given["name"] if given else "Done"}
        return web.Response(status=204)


class JiraCloud(_Jira):
    api, search, history_order, asks_resolution = "/rest/api/3", "/search/jql", -1, False
    credentials = ("Authorization", basic("nodeward@example.com"))
    anonymous = (("X-Seraph-LoginReason", "AUTHENTICATED_FAILED"),)

    def required_keys(self):
        return {"url": self.url, "user": "nodeward@example.com", "token": SECRET, "project": "HW"}

    def results(self, request, rows):
        """A page may be empty and yet not the last, and there is no total."""
        if "nextPageToken" not in request.query:
            return {"issues": [], "nextPageToken": "at-0", "isLast": False}
        start = int(request.query["nextPageToken"].removeprefix("at-"))
        end = start + self.page_size
        more = {"nextPageToken": f"at-{end}"} if end < len(rows) else {}
        return {"issues": rows[start:end], "isLast": not more, **more}

    def accepted(self, document):
        """It takes nothing but blocks of unmarked text."""
        if not isinstance(document, dict) or (document["type"], document["version"]) != ("doc", 1):
            raise self.refuse(web.HTTPBadRequest, "Operation value must be an Atlassian Document")
        nodes = [node for block in document["content"] for node in block["content"]]
        if not all(node.keys() == {"type", "text"} and node["text"] for node in nodes):
            raise self.refuse(web.HTTPBadRequest, "INVALID_INPUT")
        return "\n".join(node["text"] for node in nodes)

    def stored(self, text):
        block = {"type": "paragraph", "content": [{"type": "text", "text": text}]}
        return {"type": "doc", "version": 1, "content": [block]}

    def markup(self, ticket):
        """No node that `accepted` lets through is markup."""
        return []


class JiraDataCenter(_Jira):
    api, search, history_order, asks_resolution = "/jira/rest/api/2", "/search", 1, True
    anonymous = (("X-AUSERNAME", "anonymous"),)

    def required_keys(self):
        url = f"{self.url}/jira/"
        return {"url": url, "edition": "dataCenter", "token": SECRET, "project": "HW"}

    def results(self, request, rows):
        return self._counted(request, "issues", rows)

    def accepted(self, text):
        if not isinstance(text, str):
            raise self.refuse(web.HTTPBadRequest, "Operation value must be a string")
        return text

    def stored(self, text):
        return text

    def markup(self, ticket):
        found = []
        for text in (ticket.body, *ticket.comments):
            outside = re.sub(r"(?is)\{noformat[^}]*\}.*?\{noformat\}", "", text)
            found += re.findall(r"\[~\w+\]", text) + re.findall(r"[\[{*!]\S+|://", outside)
        return found
