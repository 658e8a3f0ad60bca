import re
import signal
import socket
import time
import urllib.request
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from settlement.errors import SettlementError
from settlement.extras.dashboard.access import TOKEN_HEADER, TOKEN_VARIABLE, Access
from tests.support.office import MONTH

PAGES = [
    *("/", "/needs", "/document?number=UK-000001", "/static/live.js", "/nowhere"),
    *("/approvals", "/search?q=a", "/customer?account=acme", "/statement?account=acme", "/debt"),
    *(
        f"/months/{MONTH}{page}"
        for page in ("", "/bills", "/bill?account=acme", "/audit", "/revenue")
    ),
]
CHANGES = [
    *("/decide", "/approvals", "/resend", "/pay-back", "/webhooks"),
    *(f"/months/{MONTH}/audit", f"/months/{MONTH}/close"),
]


@pytest.fixture
def waiting(office):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("acme")
    office.run(expect=3)


async def test_every_route_needs_the_token_and_our_host_name(serve):
    visitor = await serve()
    for path in [*PAGES, "/?token=wrong", "/?token=é"]:
        assert (await visitor.get(path)).status == 401
    for path in CHANGES:
        assert (await visitor.post(path, {})).status == 401

    traded = await visitor.get(f"/needs?token={visitor.token}&kind=held", allow_redirects=False)
    assert traded.headers["Location"] == f"{visitor.origin}/needs?kind=held"
    assert "HttpOnly" in traded.headers["Set-Cookie"]
    assert visitor.token not in traded.headers["Set-Cookie"]

    for path in PAGES:
        page = await visitor.get(path)
        assert page.status in (200, 404)
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        elsewhere = await visitor.get(path, headers={"Host": f"example.com:{visitor.port}"})
        assert elsewhere.status == 421


@pytest.mark.slow
async def test_a_browser_sends_no_other_local_server_the_cookie(serve, tab):
    heard = []

    async def neighbour(request):
        heard.append(str(request.headers))
        return web.Response(text="Hello")

    dashboard = await serve()
    await tab.goto(f"http://127.0.0.1:{dashboard.port}/needs?token={dashboard.token}")
    assert tab.url == f"{dashboard.origin}/needs"
    async with RawTestServer(neighbour) as other:
        for host in ("127.0.0.1", "localhost", "other.localhost"):
            assert (await tab.goto(dashboard.origin)).status == 200
            await tab.evaluate(f"location = 'http://{host}:{other.port}/'")
            await tab.wait_for_url(f"http://{host}:{other.port}/")
    private = urlsplit(dashboard.origin).hostname
    assert len(heard) >= 3
    assert not [each for each in heard if "Cookie" in each or private in each]


async def test_a_change_needs_a_form_from_this_dashboard(office, waiting, visitor, serve):
    (form,) = (await visitor.get("/needs")).forms
    (other,) = (await (await (await serve()).sign_in()).get("/needs")).forms
    form |= {"action": "approve", "by": "finance-lead"}

    for path in CHANGES:
        assert (await visitor.post(path, form | {"key": ""})).status == 403
        assert (await visitor.post(path, form | {"key": other["key"]})).status == 403
        assert (await visitor.post(path, form, headers={"Origin": "null"})).status == 403
    assert (await visitor.get("/decide", params=form)).status == 405
    assert (await visitor.post("/decide", form | {"why": "x" * 40_000})).status == 413
    assert not office.sql("SELECT 1 FROM grants WHERE decision IS NOT NULL")

    assert (await visitor.post("/decide", form, headers={"Origin": visitor.origin})).status == 200
    assert office.sql("SELECT decided_by FROM grants") == [("finance-lead",)]


async def test_behind_a_proxy_the_header_signs_the_decision(office, waiting, serve):
    proxy = await serve(access=Access(public_host="billing.example.com", user_header="X-User"))
    anonymous = {"Host": "billing.example.com", TOKEN_HEADER: proxy.token}
    headers = anonymous | {"X-User": "director@example.com"}
    assert (await proxy.get("/", headers=anonymous)).status == 401
    assert (await proxy.get("/", headers=headers | {TOKEN_HEADER: ""})).status == 401
    assert (await proxy.get("/", headers=[*headers.items(), ("X-User", "other")])).status == 401

    page = await proxy.get("/needs", headers=headers)
    assert "Your name" not in page.text
    form = page.forms[0] | {"action": "approve", "by": "someone-else"}
    headers["Origin"] = "https://billing.example.com"
    assert (await proxy.post("/decide", form, headers=headers | {"X-User": "other"})).status == 403
    assert (await proxy.post("/decide", form, headers=headers, allow_redirects=False)).status == 303
    assert office.sql("SELECT decided_by FROM grants") == [("director@example.com",)]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"token": "short"}, TOKEN_VARIABLE),
        ({"public_host": "https://billing.example.com/"}, "--public-host"),
        ({"user_header": "X-User: me"}, "--user-header"),
    ],
)
def test_a_mistaken_proxy_setting_is_named(given, named):
    with pytest.raises(SettlementError, match=named):
        Access(**given)


def printed_address(office, command):
    deadline = time.monotonic() + 60
    while not (lines := [path.read_text() for path in office.folder.glob("*.out")]) or not lines[0]:
        assert command.running and time.monotonic() < deadline
        time.sleep(0.05)
    return lines[0].strip()


@pytest.mark.parametrize(("stop", "token"), [(signal.SIGINT, ""), (signal.SIGTERM, "t" * 32)])
def test_the_command_needs_only_a_database_and_stops_cleanly(office, stop, token):
    office.env = {"SETTLEMENT_DATABASE_URL": office.database_url, TOKEN_VARIABLE: token}
    command = office.start("dashboard")
    address = printed_address(office, command)
    port, printed = re.fullmatch(r"http://\w+\.localhost:(\d+)/\?token=(.*)", address).groups()

    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/", headers={TOKEN_HEADER: token or printed}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as page:
        assert b"No bills yet" in page.read()

    command.signal(stop)
    result = command.wait()
    assert (result.code, result.out) == (0, f"{address}\n")
    assert "t" * 32 not in result.out + result.err


def test_a_busy_port_is_a_clear_error(office):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = office.cli(f"dashboard --port {port}", expect=1)
    assert f"Can't listen on port {port}" in result.err
