"""The code blocks of docs/customising.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docs" / "customising.md").read_text()

_BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```$", TEXT, re.M | re.S)
_NAMED = (text.partition("\n") for kind, text in _BLOCKS if kind in ("python", "toml", "jinja"))

FILES = {heading.strip("{#} "): body for heading, _, body in _NAMED}
OUTPUT = [line for language, text in _BLOCKS if language == "text" for line in text.splitlines()]


def plug_in(office, *names, **written):
    """Have exactly these plug-ins: the page's by name, and others with their source."""
    for name, source in ({name: FILES[f"{name}.py"] for name in names} | written).items():
        (office.folder / f"{name}.py").write_text(source)
    rest = re.sub(r"^plugins = .*\n", "", office.config)
    office.config = f"plugins = {[*names, *written]}\n{rest}"
    office.configure()
