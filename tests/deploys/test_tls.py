"""TLS and sign-in against real servers: Mailpit, from conda-forge, and Postgres."""

import asyncio
import json
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import rattler

from providers.contracts import Misconfigured
from providers.smtp_mail import SmtpMailer
from settlement.database.local.accounts import server_account
from settlement.database.local.binaries import ANY_MAJOR, find_binaries
from tests.support.office import MONTH

pytestmark = pytest.mark.slow

PASSWORD, IN_A_URL = "p@ss/word", "p%40ss%2Fword"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def certificate(folder):
    """Self-signed, for `localhost` alone."""
    cert, key = folder / "server.crt", folder / "server.key"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost"
    make += " -addext subjectAltName=DNS:localhost"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


@contextmanager
def serving(command, ready, **options):
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as server:
        try:
            waiting = set(ready)
            while waiting:
                line = server.stdout.readline()
                assert line, f"{command[0]} did not start"
                waiting = {words for words in waiting if words not in line}
            yield
        finally:
            server.terminate()
            server.communicate()


@pytest.fixture(scope="session")
def mailpit_program(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("mailpit")

    async def install():
        found = await rattler.solve(
            ["conda-forge"], ["mailpit"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(found, prefix, show_progress=False)

    asyncio.run(install())
    return prefix / "bin/mailpit"


class Mailpit:
    def __init__(self, cert):
        self.cert, self.port, self.web_port = cert, free_port(), free_port()

    def url(self, scheme="smtp", password=IN_A_URL, host="localhost"):
        return f"{scheme}://me:{password}@{host}:{self.port}"

    def messages(self):
        connection = HTTPConnection("127.0.0.1", self.web_port)
        connection.request("GET", "/api/v1/messages")
        with connection.getresponse() as reply:
            return json.load(reply)["messages"]


@pytest.fixture
def mailpit(mailpit_program, tmp_path):
    """Starts one that insists on a password, and on `starttls` or `tls`."""
    cert, key = certificate(tmp_path)

    def start(requiring):
        relay = Mailpit(cert)
        command = [
            mailpit_program,
            *(f"--smtp=127.0.0.1:{relay.port}", f"--listen=127.0.0.1:{relay.web_port}"),
            *(f"--smtp-tls-cert={cert}", f"--smtp-tls-key={key}", f"--smtp-require-{requiring}"),
            *("--disable-version-check", "--smtp-disable-rdns"),
        ]
        environment = {"MP_SMTP_AUTH": f"me:{PASSWORD}", "TMPDIR": str(tmp_path)}
        running.enter_context(
            serving(command, ("[smtpd] starting", "accessible via"), env=environment)
        )
        return relay

    with ExitStack() as running:
        yield start


async def check(url):
    await SmtpMailer(url, idempotency_header=None, timeout_seconds=20).check()


@pytest.mark.parametrize(("requiring", "scheme"), [("starttls", "smtp"), ("tls", "smtps")])
async def test_a_remote_relay_must_prove_its_name(mailpit, monkeypatch, requiring, scheme):
    relay = mailpit(requiring)
    monkeypatch.setattr("providers.smtp_mail.is_loopback", lambda host: False)
    with pytest.raises(Misconfigured, match=r"not trusted.*SSL_CERT_FILE"):
        await check(relay.url(scheme))

    monkeypatch.setenv("SSL_CERT_FILE", str(relay.cert))
    await check(relay.url(scheme))
    with pytest.raises(Misconfigured, match=r"not trusted.*mismatch"):
        await check(relay.url(scheme, host="127.0.0.1"))
    with pytest.raises(Misconfigured, match="sign in"):
        await check(relay.url(scheme, password="wrong"))


@pytest.mark.parametrize(("requiring", "scheme"), [("starttls", "smtp"), ("tls", "smtps")])
def test_a_month_is_mailed_over_tls(office, mailpit, requiring, scheme):
    relay = mailpit(requiring)
    if scheme == "smtps":
        office.env["SSL_CERT_FILE"] = str(relay.cert)
    office.configure(receipts={"attach_pdf": True})
    office.add("acme", "beta")
    office.env["SETTLEMENT_SMTP_URL"] = f"{scheme}://localhost:{relay.port}"
    assert "did not let us sign in" in " ".join(office.cli("doctor", expect=1).out.split())

    office.env["SETTLEMENT_SMTP_URL"] = relay.url(scheme)
    office.cli("doctor --send-test me@example.com")
    office.run()

    got = sorted((each["To"][0]["Address"], each["Attachments"]) for each in relay.messages())
    assert got == [("acme@example.com", 1), ("beta@example.com", 1), *[("me@example.com", 0)] * 2]


@pytest.fixture
def strict_postgres():
    """Takes only TLS and a password. Gives its port and its certificate."""
    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        data = folder / "data"
        cert, key = certificate(folder)
        (folder / "password").write_text(PASSWORD)
        (folder / "hba").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        account = server_account(folder).with_a_name()
        account.own(folder)
        programs = find_binaries(ANY_MAJOR, account)
        made = account.run(
            [programs / "initdb", "-N", "-Ume", "-EUTF8", f"--pwfile={folder}/password", data]
        )
        assert made.returncode == 0, made.stdout
        settings = {
            "ssl": "on",
            "ssl_cert_file": cert,
            "ssl_key_file": key,
            "hba_file": folder / "hba",
        }
        command = [
            programs / "postgres",
            "-F",
            "-D",
            data,
            "-k",
            "",
            "-h",
            "127.0.0.1",
            f"-p{port}",
        ]
        command += [f"--{setting}={value}" for setting, value in settings.items()]
        user = account.uid if os.geteuid() == 0 else None
        with serving(command, ["ready to accept"], user=user, cwd="/"):
            yield port, cert


def test_a_month_over_tls_to_postgres(office, strict_postgres):
    port, cert = strict_postgres

    def use(query, password=IN_A_URL, host="localhost"):
        office.env["SETTLEMENT_DATABASE_URL"] = (
            f"postgresql://me:{password}@{host}:{port}/postgres?hostaddr=127.0.0.1&{query}"
        )

    verified = f"sslmode=verify-full&sslrootcert={cert}"
    for wrong, words in (
        ((verified, "hunter2"), "password authentication failed"),
        ((verified, IN_A_URL, "db.example.com"), "does not match host name"),
        (("sslmode=disable",), "no encryption"),
        (("sslrootcert=system", IN_A_URL, "db.example.com"), "certificate verify failed"),
    ):
        use(*wrong)
        said = office.cli("init", expect=1).err
        assert words in " ".join(said.split())
        assert "hunter2" not in said

    use(verified)
    office.cli("init")
    office.add("acme")
    assert "The connection is encrypted" in office.cli("doctor").out
    office.env["SSL_CERT_FILE"] = str(cert)
    use("sslrootcert=system")
    office.cli(f"run {MONTH}")
    assert office.mailed() == ["acme"]
