import socket

import pytest
from aiohttp import web

from providers.openai_model import OpenAIModel
from providers.sandbox import Sandbox
from providers.smtp_mail import SmtpMailer
from providers.stripe_payments import StripePayments


@pytest.fixture(scope="session")
def providers_sandbox(tmp_path_factory):
    with Sandbox.start(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(providers_sandbox):
    providers_sandbox.reset()
    yield providers_sandbox
    assert (providers_sandbox.directory / "sandbox.log").read_text() == ""


@pytest.fixture
async def closing():
    """Closes whatever is passed through it when the test ends."""
    opened = []

    def keep(adapter):
        opened.append(adapter)
        return adapter

    yield keep
    for adapter in opened:
        await adapter.close()


@pytest.fixture
def make_payments(sandbox, closing):
    def make(api_key="sk_test_sandbox", **options):
        options = {"base_url": sandbox.url, "timeout_seconds": 30, **options}
        return closing(StripePayments(api_key, **options))

    return make


@pytest.fixture
def payments(make_payments):
    return make_payments()


@pytest.fixture
def make_mailer(sandbox, closing):
    def make(url=sandbox.env["SETTLEMENT_SMTP_URL"], **options):
        options = {"idempotency_header": None, "timeout_seconds": 30, **options}
        return closing(SmtpMailer(url, **options))

    return make


@pytest.fixture
def make_model(sandbox, closing):
    def make(name="scripted", **options):
        base_url = sandbox.env["OPENAI_BASE_URL"]
        options = {"api_key": "sk-sandbox", "base_url": base_url, "timeout_seconds": 30, **options}
        return closing(OpenAIModel(name, **options))

    return make


@pytest.fixture
def closed_port():
    """Ours, so that nothing else can take it, but with nobody listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
async def answering():
    """Starts a server that gives one reply to everything. Returns its address and what it saw."""
    runners = []

    async def start(status, body, headers=None):
        seen = []

        async def reply(request):
            seen.append((request.method, request.path, await request.text()))
            if isinstance(body, str):
                return web.Response(status=status, text=body, headers=headers)
            return web.json_response(body, status=status, headers=headers)

        runners.append(web.ServerRunner(web.Server(reply)))
        await runners[-1].setup()
        await web.TCPSite(runners[-1], "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runners[-1].addresses[0][1]}", seen

    yield start
    for runner in runners:
        await runner.cleanup()
