"""`settlement run` or `settlement refund`, whichever is the last argument, for one account.

A trial's first run makes it a workspace and a database, and for a refund, a paid invoice.
"""

import os
import sys
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import psycopg

from providers.sandbox import Sandbox
from settlement.cli import app, main
from settlement.extras.workshop import practice

COMMANDS = {
    "run": ["run", practice.MONTH],
    "refund": ["refund", "UK-000001", "--amount=10.00", "--ticket=T-1", "--by=ann", "--yes"],
}

os.chdir(os.environ["CRASH_TEST_DIR"])
server, name = os.environ["DATABASE_URL"], os.environ["CRASH_TEST_ID"]
os.environ["SETTLEMENT_DATABASE_URL"] = urlsplit(server)._replace(path=f"/{name}").geturl()

if not Path("settlement.toml").exists():
    sandbox = Sandbox.attach(os.environ["SANDBOX_URL"])
    sandbox.reset()
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    practice.copy_to(Path())
    Path("settlement.toml").write_text(practice.config("[worker]\nlease_seconds = 2"))
    app(["init"], standalone_mode=False)
    for kind in ("accounts", "subscriptions", "usage"):
        header, *rows = (file := Path(f"{kind}.csv")).read_text().splitlines(keepends=True)
        file.write_text(header + "".join(row for row in rows if "bakery," in row))
        app(["import", kind, str(file)], standalone_mode=False)
    if sys.argv[-1] == "refund":
        with patch.dict(os.environ, sandbox.env):  # Past the proxy.
            app(COMMANDS["run"], standalone_mode=False)

sys.argv[1:] = COMMANDS[sys.argv[-1]]
main()
