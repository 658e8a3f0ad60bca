"""Crash-test the agent in docs/crash-test.md, and draw the report for the README."""

import re
import sys
from contextlib import chdir
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from settlement.crashtest import crash_test

DOCS = Path(__file__).parents[1] / "docs"
PICTURE = DOCS / "images/crash-test.svg"
COMMAND = "settlement crash-test --service SHOP_URL -- python my_agent.py"
AGENT = re.findall(r"# my_agent.py\n(.*?)```", (DOCS / "crash-test.md").read_text(), re.S)[0]
COLOURS = {"31": "#ff7b72", "32": "#7ee787", "33": "#e3b341", "36": "#79c0ff"}


def report() -> str:
    with TemporaryDirectory() as folder, chdir(folder):
        Path("my_agent.py").write_text(AGENT)
        return crash_test(
            "python my_agent.py",
            services=["SHOP_URL"],
            env={"PATH": str(Path(sys.executable).parent)},
            invoked_as="settlement crash-test",
        ).text(colour=True)


def draw(text: str) -> str:
    def coloured(found: re.Match[str]) -> str:
        return f'<tspan fill="{COLOURS[found[1]]}">{found[2]}</tspan>'

    lines = [re.sub(r"\x1b\[(\d+)m(.*?)\x1b\[0m", coloured, escape(t)) for t in text.splitlines()]
    rows = "".join(
        f'<text x="20" y="{32 + 19 * number}" xml:space="preserve">{line}</text>\n'
        for number, line in enumerate(lines)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="710" height="{34 + 19 * len(lines)}" '
        'font-family="Menlo, DejaVu Sans Mono, Consolas, monospace" font-size="14" '
        f'fill="#e6edf3">\n<rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n{rows}</svg>\n'
    )


PICTURE.write_text(draw(f"$ \x1b[36m{COMMAND}\x1b[0m\n\n{report()}"))
