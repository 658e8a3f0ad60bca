import asyncio
import shutil
import socket
from contextlib import AsyncExitStack
from html.parser import HTMLParser
from urllib.parse import urlsplit

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from settlement.extras.dashboard.server import serving


class Page(HTMLParser):
    """A response, with its visible words, its links and its forms' hidden fields."""

    def __init__(self, response, body):
        super().__init__()
        self.status, self.headers, self.body = response.status, response.headers, body
        self.text, self.links, self.forms = "", [], []
        self.seen = None  # What Confirm sends, if the page has a preview.
        self.feed(body.decode() if response.content_type == "text/html" else "")
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "a":
            self.links.append(given["href"])
        elif tag == "form" and given.get("method") == "post":
            self.forms.append({})
        elif given.get("name") == "seen":
            self.seen = given["value"]
        elif given.get("type") == "hidden":
            self.forms[-1][given["name"]] = given["value"]

    def handle_data(self, data):
        self.text += f" {data}"


class Loopback(aiohttp.ThreadedResolver):
    """Browsers know that a name under .localhost is this machine. The system's resolver may not."""

    async def resolve(self, host, port=0, family=socket.AF_INET):
        return await super().resolve("127.0.0.1", port, family)


class Visitor:
    """An HTTP client with cookies. It has not been given the token until it `signs_in`."""

    def __init__(self, address, session):
        self.address, self._session = address, session
        self.origin, _, self.token = address.partition("/?token=")
        self.port = urlsplit(address).port

    async def sign_in(self):
        assert (await self.get(f"/?token={self.token}")).status == 200
        return self

    async def get(self, path, **options):
        async with self._session.get(self.origin + path, **options) as response:
            return Page(response, await response.read())

    async def post(self, path, fields, **options):
        async with self._session.post(self.origin + path, data=fields, **options) as response:
            return Page(response, await response.read())

    async def decide(self, form, action, by="finance-lead", **fields):
        return await self.post("/decide", form | {"action": action, "by": by} | fields)

    async def confirm(self, form, action, **fields):
        """Press the button, and then Confirm. Return both pages."""
        preview = await self.decide(form, action, **fields)
        assert preview.seen, preview.text
        return preview, await self.decide(form, action, seen=preview.seen, **fields)

    async def wait_for(self, path, words):
        async with asyncio.timeout(60):
            while words not in (page := await self.get(path)).text:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        return page


@pytest.fixture
async def serve(office):
    """Start a dashboard, and return a visitor to it."""
    async with AsyncExitStack() as stack:

        async def start(workspace=None, **options):
            address = await stack.enter_async_context(
                serving(workspace or office.workspace, **options)
            )
            session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=Loopback()),
                cookie_jar=aiohttp.CookieJar(unsafe=True),
            )
            return Visitor(address, await stack.enter_async_context(session))

        yield start


@pytest.fixture
async def visitor(serve):
    return await (await serve()).sign_in()


@pytest.fixture
async def tab(serve):
    """Chromium, signed in. A script's error, or a breach of the content policy, fails the test."""
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    dashboard, complaints = await serve(), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )
        page = await browser.new_page(base_url=dashboard.origin)
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
        await page.goto(dashboard.address)
        yield page
        await browser.close()
    assert not complaints
