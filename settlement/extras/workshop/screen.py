"""Narration that fits 80 columns, at the pace that the teacher chose."""

import signal
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from settlement.errors import SettlementError
from settlement.extras.drill.forks import Fork

_WIDTH = 79
_INDENT = "   "
_BY_HAND_SECONDS = 1800

Cell = str | tuple[str, str]
"""Text, or text and its style."""


@dataclass
class Screen:
    console: Console
    pause: Callable[[], None] = lambda: None
    """Called before each step."""
    by_hand: bool = False
    _steps: int = 0

    def title(self, text: str) -> None:
        self._steps = 0
        self._print(text, "bold")

    def say(self, text: str = "", style: str = "") -> None:
        self._print(text, style)

    def step(self, text: str) -> None:
        self._steps += 1
        self.say()
        self.pause()
        self._print(text, "bold", first=f"{self._steps}. ", rest=_INDENT)

    def detail(self, text: str, style: str = "") -> None:
        self._print(text, style, first=_INDENT, rest=_INDENT)

    def moral(self, text: str, source: str) -> None:
        self.say()
        self.pause()
        self.say(text)
        self.say(f"Read: {source}", "dim")

    def command(self, line: str) -> None:
        """Never wrapped, so that it can be copied whole."""
        self.console.print(Text(_INDENT + line, "cyan"), soft_wrap=True)

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        """A header that starts with `>` is aligned right."""
        lines = [[Text.assemble((header.lstrip(">"), "bold")) for header in headers]]
        lines += [[Text.assemble(cell) for cell in row] for row in rows]
        widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
        for line in lines if any(headers) else lines[1:]:
            for header, width, cell in zip(headers, widths, line, strict=True):
                cell.align("right" if header.startswith(">") else "left", width)
            text = Text(_INDENT) + Text("   ").join(line)
            text.rstrip()
            self.console.print(text, soft_wrap=True)

    def kill(self, *processes: Fork) -> None:
        """Send SIGKILL, or wait while a student does, and check that it is what ended them."""
        line = f"kill -9 {' '.join(str(process.pid) for process in processes)}"
        if self.by_hand:
            self.detail("Your turn. In a second terminal, type:", "yellow")
            self.command(line)
            codes = {process.wait(_BY_HAND_SECONDS) for process in processes}
        else:
            self.command(line)
            codes = {process.kill() for process in processes}
        if codes != {-signal.SIGKILL}:
            raise SettlementError(
                f"`{line}` is not what ended the work, so this would prove nothing. Run it again."
            )
        self.detail("Killed by SIGKILL, with no chance to tidy up.", "red")

    def _print(self, text: str, style: str, first: str = "", rest: str = "") -> None:
        wrapped = textwrap.fill(
            text,
            min(self.console.width, _WIDTH),
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
        self.console.print(Text(wrapped, style), soft_wrap=True)
