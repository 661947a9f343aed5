"""Names as people type them: finding them, and quoting them in messages."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

_DECIMAL = re.compile(r"[+-]?[0-9]{1,15}(?:[.,][0-9]+)?")
# A dash is part of a name at either end, as in "A-", and between digits, as in "1-2".
_SEPARATOR = re.compile(
    r"(?<=[^\W\d])[\s_–—-]+(?=\w)|(?<=\d)[\s_–—-]+(?=[^\W\d])|(?<!\d)\s|\s(?!\d)"
)


class Names:
    """Finds a name in any letter case, with spaces for hyphens, or by its index.

    Args:
        indexed: how many of the names may be given by index; by default all. None may, if any name
            is itself a number.
    """

    def __init__(self, kind: str, names: Sequence[str], indexed: int | None = None) -> None:
        self.kind, self.names = kind, names
        self._indexed = len(names) if indexed is None else indexed

    def find(self, text: str) -> int | None:
        """The index that a text stands for, or None."""
        if text in self._exact:
            return self._exact[text]
        if "," in text and self._has_commas and _DECIMAL.fullmatch(text):
            return None
        folded = fold(text)
        alike = self._loose.get(text.casefold()) or self._loose.get(folded, [])
        if len(alike) > 1:
            choices = " or ".join(quote(self.names[index]) for index in alike)
            raise ValueError(f"{self.kind} {quote(text)} could be {choices}; spell it exactly")
        if alike or self._has_numbers or not re.fullmatch(r"[0-9]{1,15}", folded):
            return alike[0] if alike else None
        return int(folded) if int(folded) < self._indexed else None

    def index(self, text: str) -> int:
        if (found := self.find(text)) is None:
            raise ValueError(unknown(self.kind, text, self.names))
        return found

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _has_numbers(self) -> bool:
        return any(re.fullmatch(r"[+-]?[0-9][0-9.]*", name) for name in self.names)

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in name for name in self.names)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            for key in {name.casefold(), fold(name)}:
                found.setdefault(key, []).append(index)
        return found


def fold(text: str) -> str:
    """What the spellings of one name or one number have in common."""
    if _DECIMAL.fullmatch(text):
        return repr(float(text.replace(",", ".")) + 0.0).removesuffix(".0")
    return _SEPARATOR.sub("", unicodedata.normalize("NFKC", text)).casefold().rstrip(".") or text


def quote(text: str) -> str:
    """Text from a file, short and safe to print."""
    return repr(text if len(text) <= 60 else text[:57] + "…")


def unknown(kind: str, name: str, allowed: Sequence[str]) -> str:
    """The message for a misspelt name; quick and short however many names there are."""
    by_folded = {each.casefold(): each for each in islice(allowed, 20_000) if len(each) <= 100}
    nearest = difflib.get_close_matches(name[:100].casefold(), by_folded, n=1)
    if nearest:
        return f"unknown {kind} {quote(name)}. Did you mean {quote(by_folded[nearest[0]])}?"
    listed = ", ".join(map(quote, islice(allowed, 12))) + (", …" if len(allowed) > 12 else "")
    return f"unknown {kind} {quote(name)}. Allowed: {listed or 'none'}"
