from aiohttp import web

from .base import SECRET, StandIn


class Webhook(StandIn):
    """A receiver that goes by `key`, as the manual asks."""

    section = "webhook"

    def __init__(self, *args, **keys):
        super().__init__(*args)
        self.keys, self.events = keys, []

    def required_keys(self):
        return {"url": f"{self.url}/hooks/{SECRET}?team=gpu", "token": SECRET}

    def routes(self):
        return [web.post(f"/hooks/{SECRET}", self._receive)]

    def closed_as(self, done):
        return {}

    async def _receive(self, request):
        if request.query.get("team") != "gpu":
            raise web.HTTPBadRequest
        event = await request.json()
        if event not in self.events:
            self.events.append(event)
            ticket = next((t for t in self.tickets if t.fields["key"] == event["key"]), None)
            if ticket:
                ticket.comments.append(event["news"] or event["body"])
            else:
                ticket = self.add(event["title"], event["body"], key=event["key"])
            ticket.open = event["event"] != "closed"
        return web.Response(status=204)
