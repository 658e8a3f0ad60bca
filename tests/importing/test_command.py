import json
import os
import subprocess
import sys

import pytest

from tests.importing.conftest import CONFIG


@pytest.fixture
def command(desk, database_url):
    (desk.folder / "settlement.toml").write_text(CONFIG)
    (desk.folder / "october.csv").write_text(
        "Client;Calls;When\nacme;1,234;03/10/2026\n[bold]x;1;03/10/2026\n"
    )

    def command(*flags):
        reading = "--map account=Client --map quantity=Calls --map timestamp=When"
        reading += " --default meter=calls --decimal comma --date-order dmy"
        program = [sys.executable, "-c", "from settlement.cli import main; main()"]
        return subprocess.run(
            [*program, "import", "usage", "october.csv", *reading.split(), *flags],
            cwd=desk.folder,
            env=os.environ | {"SETTLEMENT_DATABASE_URL": database_url},
            capture_output=True,
            text=True,
        )

    return command


async def test_a_dry_run_accounts_for_every_row_and_fails_as_the_import_would(command, desk):
    done = command("--dry-run", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["new"], report["rejected"]) == (1, 1, 1)
    assert "line 3, column Client: '[bold]x' is not an account" in done.stderr
    assert await desk.usage() == []


async def test_skipping_stores_the_rest_and_says_where_the_rejects_are(command, desk):
    done = command("--skip-invalid")
    assert done.returncode == 0
    assert "1 new, 0 updated, 0 duplicate, 1 rejected" in done.stdout
    assert "october.rejects.csv" in done.stdout
    assert await desk.usage() == [("acme", "calls", "1.234", "10-02 23:00")]
