"""Start a workspace, or bring its database up to date."""

import os
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

from settlement.billing.periods import Period
from settlement.config import Workspace
from settlement.config.parsing import parse_settings
from settlement.database import schema
from settlement.database.connect import find_server
from settlement.errors import SettlementError


def write_starter(config_path: Path, region: str) -> None:
    starter = files(__package__).joinpath("starter.toml").read_text("utf-8")
    text = starter.replace('region = "london"', f'region = "{region}"')
    last_month = Period.of(datetime.now(UTC).date()).previous
    text = text.replace("YYYY-MM", str(last_month))
    parse_settings(text, "--region")
    try:
        config_path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that an `init` running beside this one never reads half of it.
        draft = config_path.with_name(f".{config_path.name}.{os.getpid()}")
        draft.write_text(text, "utf-8")
        draft.replace(config_path)
    except OSError as error:
        raise SettlementError(f"Can't write {config_path}: {error.strerror}.") from None


async def initialise(workspace: Workspace, *, moving_from: str | None = None) -> list[str]:
    settings = workspace.settings
    with find_server(workspace, create=True) as server:
        return await schema.upgrade(
            server.url, settings.region, moving_from=moving_from, settings=settings
        )
