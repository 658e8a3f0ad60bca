"""Templates ship in the package. A file of the same name in the workspace replaces one."""

from pathlib import Path

from settlement.errors import SettlementError

SHIPPED = Path(__file__).with_name("templates")


def template_path(name: str, templates: Path | None) -> Path:
    if templates and (templates / name).is_file():
        return templates / name
    return SHIPPED / name


def broken_template(path: Path, cause: str) -> SettlementError:
    return SettlementError(
        f"The template {path} is broken: {cause.strip()}\n"
        "Correct it, or remove it from your templates folder to use the standard one."
    )
