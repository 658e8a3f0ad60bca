"""Text files, in whichever encoding they were saved."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from settlement.errors import SettlementError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WINDOWS = "settlement.windows-1252"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    # Byte by byte, because rows pasted in from Excel can leave a file in both encodings.
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error(_WINDOWS, _as_windows)


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.size_bytes = path.stat().st_size
        self.notices: list[str] = []
        self._errors = "strict"
        self._encoding = _checked(encoding) if encoding else _wide_encoding(path) or "utf-8"
        if not encoding and self._encoding == "utf-8" and (word := _first_not_utf8(path)):
            self._errors = _WINDOWS
            self.notices.append(
                f"The file is not UTF-8, so was read as Windows-1252. If {word!r} is misspelt, "
                "import it again with --encoding, like --encoding mac-roman."
            )

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        try:
            with self.path.open(encoding=self._encoding, errors=self._errors) as stream:
                if stream.read(1) != "\ufeff":
                    stream.seek(0)
                yield stream
        except UnicodeError:
            raise SettlementError(
                f"{self.path.name} is not {self._encoding} text. Save it as CSV UTF-8, or name "
                "its encoding, like --encoding shift-jis."
            ) from None

    def share_read(self, stream: io.TextIOWrapper) -> float:
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR) / self.size_bytes


def _checked(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError):
        raise SettlementError(
            f"--encoding: {encoding!r} is not an encoding. Use a name like utf-8 or windows-1250."
        ) from None
    return encoding


def _wide_encoding(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(200)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero that comes with every Latin letter.
    for encoding, half in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if half.count(0) > len(half) / 2:
            return encoding
    return None


def _first_not_utf8(path: Path) -> str | None:
    """The first word that isn't UTF-8, as Windows-1252 reads it."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        before = re.split(rb"[^A-Za-z]", error.object[max(error.start - 20, 0) : error.start])[-1]
        after = re.split(rb"[^A-Za-z\x80-\xff]", error.object[error.start : error.start + 20])[0]
        return (before + after).decode("cp1252", "replace")
    return None
