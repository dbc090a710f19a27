"""Who is let in, and under which name."""

import time

import httpx
import pytest
from pydantic import SecretStr, ValidationError

from nodeward.config.proxy import TrustedProxy
from nodeward.server import sessions
from tests.server.page.site import NO_TOKENS, PERSONAL, TOKEN

PAUSE = {"paused": True, "pool": "lab/gpu"}
PROXY = {"header": "X-Forwarded-Email", "addresses": ["127.0.0.2/32"]}
GUARDED = ["/", "/session", "/api/v1/status", "/api/v1/fleet", "/api/v1/openapi.json"]


def own_page(site):
    return {"Origin": site.url, "X-Nodeward-Page": "1"}


async def sign_in(http, site, token=TOKEN, name="on-call", **headers):
    body = {"token": token, "name": name}
    return await http.post(f"{site.url}/session", json=body, headers=own_page(site) | headers)


async def name_at(http, site, **headers):
    reply = await http.get(f"{site.url}/session", headers=headers)
    return reply.json()["name"] if reply.is_success else reply.status_code


@pytest.fixture
async def proxy():
    transport = httpx.AsyncHTTPTransport(local_address="127.0.0.2", verify=False)
    async with httpx.AsyncClient(transport=transport, trust_env=False) as client:
        yield client


async def test_nothing_is_shown_without_a_token(start, http):
    site = await start()
    for route in GUARDED:
        for token, status in (("wrong", 401), (TOKEN, 200), (PERSONAL, 200)):
            reply = await http.get(site.url + route, headers={"Authorization": f"Bearer {token}"})
            assert (route, reply.status_code) == (route, status)
    reply = await http.get(site.url)
    assert (reply.status_code, 'type="password"' in reply.text) == (401, True)
    assert "frame-ancestors 'none'" in reply.headers["content-security-policy"]
    assert (await http.get(f"{site.url}/page/..%2Fguards.py")).status_code == 404


async def test_the_cookie_holds_no_token_and_is_kept_from_scripts(start, http):
    site = await start()
    cookie = (await sign_in(http, site)).headers["set-cookie"]
    assert TOKEN not in cookie and "Secure" not in cookie
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    behind_tls = await sign_in(http, site, Origin=site.url.replace("http", "https"))
    assert "Secure" in behind_tls.headers["set-cookie"]


async def test_a_bad_sign_in_gives_no_cookie(start, http):
    site = await start()
    replies = [
        await sign_in(http, site, "wröng"),
        await sign_in(http, site, name=" \n"),
        await sign_in(http, site, Origin="http://127.0.0.1:1"),
        await http.post(
            f"{site.url}/session",
            content=rb'{"token": "\ud800"}',
            headers=own_page(site) | {"Content-Type": "application/json"},
        ),
    ]
    assert [reply.status_code for reply in replies] == [401, 400, 403, 400]
    assert not http.cookies


async def test_a_cookie_works_on_any_replica_until_its_own_token_changes(start, http):
    first, second = await start(), await start()
    new_shared = await start(apiToken="another")
    new_personal = await start(personalTokens={"day-shift": "another"})
    sites = (second, new_shared, new_personal)

    await sign_in(http, first, name="Zoë; a.b")
    assert [await name_at(http, site) for site in sites] == ["Zoë; a.b", 401, "Zoë; a.b"]
    await sign_in(http, first, PERSONAL, name="somebody-else")
    assert [await name_at(http, site) for site in sites] == ["day-shift", "day-shift", 401]


async def test_an_old_or_altered_cookie_is_refused(start, http):
    site = await start()
    good = sessions.seal("on-call", SecretStr(TOKEN), time.time())
    assert await name_at(http, site, Cookie=f"{sessions.COOKIE}={good}") == "on-call"
    for bad in (
        sessions.seal("on-call", SecretStr(TOKEN), time.time() - sessions.LIFETIME - 1),
        sessions.seal("on-call", SecretStr(PERSONAL), time.time()),
        good.replace("on-call", "day-shift"),
        f"9{good}",
        "..",
        "x.%ff.\xe9",
    ):
        assert await name_at(http, site, Cookie=f"{sessions.COOKIE}={bad}".encode()) == 401


async def test_a_cookie_changes_nothing_without_the_header_and_the_origin(start, http):
    site = await start()
    await sign_in(http, site)
    url = f"{site.url}/api/v1/pause"
    for headers in (
        {"Origin": site.url},
        {"X-Nodeward-Page": "1"},
        own_page(site) | {"Origin": "http://127.0.0.1:1"},
        own_page(site) | {"Origin": "null"},
        own_page(site) | {"Sec-Fetch-Site": "same-site"},
    ):
        assert (await http.post(url, json=PAUSE, headers=headers)).status_code == 403
    assert not site.world.status().pools[0].paused

    # As through a proxy that rewrites Host.
    headers = {"Host": "upstream", "Sec-Fetch-Site": "same-origin", "X-Nodeward-As": "another"}
    await http.post(url, json=PAUSE, headers=own_page(site) | headers)
    assert "by on-call" in site.world.status().pools[0].paused


async def test_the_identity_header_is_believed_only_from_the_proxy(start, http, proxy):
    site = await start(trustedProxy=PROXY)
    claim = {"X-Forwarded-Email": "zoë@example.com".encode()}
    assert await name_at(proxy, site, **claim) == "zoë@example.com"
    assert await name_at(proxy, site) == 401
    assert await name_at(http, site, **claim) == 401
    assert await name_at(http, site, **claim, **{"X-Forwarded-For": "127.0.0.2"}) == 401
    twice = [("X-Forwarded-Email", "claimed"), ("X-Forwarded-Email", "real")]
    assert (await proxy.get(site.url, headers=twice)).status_code == 401

    url = f"{site.url}/api/v1/pause"
    assert (await proxy.post(url, json=PAUSE, headers=claim)).status_code == 403
    await proxy.post(url, json=PAUSE, headers=claim | own_page(site))
    assert "by zoë@example.com" in site.world.status().pools[0].paused


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"addresses": ["0.0.0.0/0"]}, "anybody"),
        ({"addresses": ["proxy.local"]}, "not an address"),
        ({"addresses": []}, "at least 1"),
        ({"header": "Authorization"}, "secret"),
        ({"header": "X-User:"}, "name of a header"),
    ],
)
def test_a_careless_proxy_setting_is_refused(change, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TrustedProxy.model_validate(PROXY | change)


async def test_with_no_token_other_origins_and_rebound_hosts_are_refused(start, http, proxy):
    site = await start(**NO_TOKENS, trustedProxy=PROXY)
    rebound = {"Host": "rebound.example.com", "Origin": "http://rebound.example.com"}
    for route in GUARDED:
        assert (await http.get(site.url + route)).status_code == 200
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Host": rebound["Host"]}, rebound):
            reply = await proxy.get(site.url + route, headers=headers | {PROXY["header"]: "x"})
            assert reply.status_code == 403
    by_command = await http.post(
        f"{site.url}/api/v1/pause", json=PAUSE, headers={"X-Nodeward-As": "on-call"}
    )
    assert by_command.status_code == 200
    webhook = f"{site.url}/webhooks/alertmanager"
    assert (await http.post(webhook, json={}, headers=own_page(site))).status_code == 403
