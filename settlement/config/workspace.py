"""A folder with `settlement.toml`, and the secrets that go with it."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dotenv import dotenv_values
from pluggy import PluginManager

from settlement import plugins
from settlement.config.parsing import parse_settings
from settlement.config.settings import Settings
from settlement.errors import SettlementError

MOST_BYTES = 2_000_000


@dataclass(frozen=True)
class Workspace:
    config_path: Path
    settings: Settings
    environment: Mapping[str, str] = field(repr=False)

    @classmethod
    def load(cls, config_path: Path, environment: Mapping[str, str] | None = None) -> Self:
        """The process's environment wins over `.env`. Pass `environment` to use neither."""
        if config_path.is_dir():
            config_path /= "settlement.toml"
        if not config_path.exists():
            raise SettlementError(
                f"There is no {config_path}. Run `settlement init` to start a workspace here, "
                "or name a config with --config."
            )
        settings = read_settings(config_path)
        if environment is None:
            environment = _dotenv(config_path.with_name(".env")) | dict(os.environ)
        return cls(config_path.absolute(), settings, environment)

    @property
    def folder(self) -> Path:
        return self.config_path.parent

    @property
    def plugins(self) -> PluginManager:
        return plugins.load(self.settings.plugins, self.folder)

    @property
    def templates(self) -> Path | None:
        folder = self.folder / "templates"
        return folder if folder.is_dir() else None

    def variable(self, name: str) -> str | None:
        return self.environment.get(name, "").strip() or None

    def require(self, name: str, purpose: str) -> str:
        if value := self.variable(name):
            return value
        raise SettlementError(
            f"{name} is not set, and is needed to {purpose}. Set it in the environment or in "
            f"{self.folder / '.env'}. To practise without one, run: settlement sandbox"
        )


def read_settings(path: Path) -> Settings:
    return parse_settings(_text(path), path.name, path.absolute().parent)


def _dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    values = dotenv_values(stream=io.StringIO(_text(path), newline=None), interpolate=False)
    return {name: value for name, value in values.items() if value}


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
        if len(raw) > MOST_BYTES:
            raise SettlementError(f"{path} is over 2 MB. Is it the right file?")
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise SettlementError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SettlementError(f"Can't read {path}: {error.strerror}.") from None
