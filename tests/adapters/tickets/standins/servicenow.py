import re

from aiohttp import web

from .base import SECRET, StandIn, basic

_STATES = {"2": "In Progress", "3": "Closed Complete", "6": "Resolved", "7": "Closed"}


class ServiceNow(StandIn):
    section = "servicenow"
    credentials = ("Authorization", basic("nodeward"))

    def __init__(self, *args, **keys):
        super().__init__(*args, **keys)
        # Fields that the account cannot read, and fields that a query cannot name.
        self.unreadable, self.unqueryable = set(), set()

    def required_keys(self):
        return {"url": self.url, "user": "nodeward", "password": SECRET}

    def routes(self):
        table = "/api/now/table/{table}"
        return [
            web.get(table, self._list),
            web.post(table, self._create),
            web.get(table + "/{id}", self._read),
            web.patch(table + "/{id}", self._update),
        ]

    def complaint(self, message):
        return {"error": {"message": message, "detail": None}, "status": "failure"}

    def restrict_basic_authentication(self):
        """The right password of an ordinary account then gets the answer to a wrong one."""
        self.answer(401, body=self.complaint("User is not authenticated"))

    def closed_as(self, done):
        return {"state": "6", "close_code": "Solution provided" if done else "Duplicate"}

    def markup(self, ticket):
        texts = " ".join([ticket.title, ticket.body, *ticket.comments])
        return re.findall(r"(?i)\[/?code\]|@\[|javascript:|://", texts)

    def _visit(self, request):
        if request.match_info["table"] not in ("incident", "sc_task"):
            raise self.refuse(web.HTTPBadRequest, "Invalid table")
        if not self.may_see:
            raise self.refuse(web.HTTPForbidden, "User Not Authorized")

    def _ticket(self, request):
        if ticket := self.numbered(int(request.match_info["id"], 16)):
            return ticket
        raise self.refuse(web.HTTPNotFound, "No Record found")

    def _row(self, request, ticket):
        state = "2" if ticket.open else ticket.fields["state"]
        values = {
            "correlation_id": "",
            "close_code": "",
            **ticket.fields,
            "sys_id": f"{ticket.number:032x}",
            "number": f"INC{ticket.number:07}",
            "description": ticket.body,
            "state": state,
            # A resolved incident is still active.
            "active": "true" if state in ("2", "6") else "false",
            "resolved_by": "" if ticket.open else "f" * 32,
            "work_notes": "",
            "comments": "",
        }
        shown = values | {
            "state": _STATES.get(state, "Canceled"),
            "resolved_by": ticket.closed_by,
            "work_notes": "\n\n".join(reversed(ticket.comments)),
        }
        asked = request.query.get("sysparm_fields", ",".join(values)).split(",")
        names = [name for name in asked if name in values and name not in self.unreadable]
        if request.query.get("sysparm_display_value") == "all":
            return {name: {"value": values[name], "display_value": shown[name]} for name in names}
        return {name: values[name] for name in names}

    async def _list(self, request):
        self._visit(request)
        found = self.indexed()
        for condition in request.query.get("sysparm_query", "").split("^"):
            name, equals, value = condition.partition("=")
            if equals and name not in self.unqueryable:
                found = [ticket for ticket in found if ticket.fields.get(name) == value]
        start = int(request.query.get("sysparm_offset", 0))
        page = found[start : start + int(request.query["sysparm_limit"])]
        rows = [self._row(request, ticket) for ticket in page if not ticket.fields.get("hidden")]
        return web.json_response({"result": rows}, headers={"X-Total-Count": str(len(found))})

    async def _create(self, request):
        self._visit(request)
        given = await request.json()
        # What is too long is cut without a word.
        title, body = given.pop("short_description")[:160], given.pop("description")[:4000]
        row = self._row(request, self.add(title, body, **given))
        return web.json_response({"result": row}, status=201)

    async def _read(self, request):
        return web.json_response({"result": self._row(request, self._ticket(request))})

    async def _update(self, request):
        ticket, given = self._ticket(request), await request.json()
        if "work_notes" in given:
            if not self.may_comment:
                raise self.refuse(web.HTTPForbidden, "ACL Exception Update Failed")
            ticket.comments.append(given.pop("work_notes")[:4000])
        state = given.get("state")
        if state == "6" and not (given.get("close_code") and given.get("close_notes")):
            raise self.refuse(web.HTTPForbidden, "Data Policy Exception: fields are mandatory")
        # A state that the account may not set is skipped without a word.
        if state and (self.may_reopen if state == "2" else self.may_close):
            ticket.open, ticket.closed_by = state == "2", "nodeward"
            ticket.fields |= given
        return web.json_response({"result": self._row(request, ticket)})
