"""Find invoice numbers and customers in the words that came with a bank transfer."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_LONGEST_RUN = 8


class Phrases:
    """Known names, found in a text whatever a bank has done to their case and punctuation."""

    def __init__(self, names: Iterable[tuple[str, str]]) -> None:
        """Take pairs of a name and what it stands for."""
        self._meanings = defaultdict[str, set[str]](set)
        for name, meaning in names:
            self._meanings["".join(words_in(name))].add(meaning)

    def find(self, text: str) -> list[str]:
        """What the text names. `Acme Holdings` doesn't also name `Acme`."""
        words, found, reached = words_in(text), list[str](), 0
        for start in range(len(words)):
            for end in range(min(start + _LONGEST_RUN, len(words)), max(start, reached), -1):
                if meanings := self._meanings.get("".join(words[start:end])):
                    found += sorted(meanings)
                    reached = end
                    break
        return list(dict.fromkeys(found))


def words_in(text: str) -> list[str]:
    letters = (
        each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each)
    )
    return re.findall(r"\d+|[^\W\d_]+", "".join(letters).casefold())
