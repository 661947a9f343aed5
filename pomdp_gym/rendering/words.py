"""Names and numbers as frames print them."""

import math
import unicodedata

_EIGHTHS = " ▏▎▍▌▋▊▉"


def printable(name: object, limit: int = 60) -> str:
    """A name on one short line, with control characters spelt out so that nothing obeys them."""
    text = str(name)
    if len(text) > limit:
        # Names from one file often differ only at the end.
        text = text[: limit - limit // 3 - 1] + "…" + text[-(limit // 3) :]
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else escaped(letter) for letter in text)


def escaped(letter: str) -> str:
    return letter.encode("unicode_escape").decode()


def padded(text: str, columns: int) -> str:
    """Text filled out to a width on a terminal, where some letters take two columns or none."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    combining = sum(unicodedata.combining(letter) > 0 for letter in text)
    return text + " " * (columns - len(text) - wide + combining)


def number(value: float) -> str:
    digits = 4 if abs(value) >= 0.01 else 3
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value + 0.0:.{digits}g}"
    return text.replace("-", "−")


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least this, for an axis."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value)


def percent(probability: float) -> str:
    """A probability, which reads 0% or 100% only if it is certain."""
    if 1e-12 < probability < 0.0005:
        return "<0.1%"
    if 0.9995 <= probability < 1 - 1e-12:
        return ">99.9%"
    extreme = 0.0005 <= probability < 0.0995 or 0.9 < probability < 0.9995
    return f"{probability:.{int(extreme)}%}"


def rough_percent(probability: float) -> str:
    """A probability in whole percent, for a small space."""
    return "99%" if 0.99 < probability < 1 - 1e-9 else f"{probability:.0%}"


def text_bar(probability: float, columns: int = 20) -> str:
    whole, part = divmod(round(probability * columns * 8), 8)
    return ("█" * whole + _EIGHTHS[part]).ljust(columns)[:columns]


def tenths(probability: float) -> str:
    """A probability in one column: "." for none, its first decimal, or "*" if nearly certain."""
    if not 1e-4 < probability < 0.995:
        return "*" if probability > 0.5 else "."
    return str(int(probability * 10 + 1e-9))
