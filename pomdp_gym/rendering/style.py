"""The colours and layout that every frame shares.

The hues follow Okabe and Ito's, which stay apart under colour blindness, and each has one meaning.
Whatever a hue says, a shape or a word says too.
"""

from functools import lru_cache

from pygame import Color, Rect

PAPER = "#f3f1ec"
WHITE = "#ffffff"
INK = "#1f2a37"
MUTED = "#626d7a"
LINE = "#d9dce1"
FLOOR = "#ebeef2"
WALL = "#465362"

BELIEF = "#2b93d6"
OBSERVED = "#e69f00"
OBSERVED_TEXT = "#946200"
GOOD = "#00906a"
BAD = "#d55e00"
GOLD = "#f5c842"
PINK = "#cc79a7"
LIT = "#f6dca3"
"""The ground of whatever the agent observes."""

# Video codecs want multiples of 16.
FRAME_SIZE = (960, 544)
STAGE = Rect(20, 64, 672, 460)
"""The part of a frame that a scene draws in."""


@lru_cache(maxsize=4096)
def mix(start: str, end: str, share: float) -> str:
    """The colour that lies a share of the way from one to another."""
    red, green, blue, _ = Color(start).lerp(end, min(max(share, 0.0), 1.0))
    return f"#{red:02x}{green:02x}{blue:02x}"


def shade(share: float, ground: str = FLOOR) -> str:
    """The colour for a probability. Any that is not negligible shows, however small."""
    steps = 24  # Few enough for a GIF's palette.
    weight = 0.08 + 0.92 * round(share * steps) / steps
    return ground if share < 1e-4 else mix(ground, BELIEF, weight)


def lit(brightness: float) -> str:
    """The colour of the ground, from 0 in the dark to 1 under a lamp."""
    share = round(96 * brightness**0.75) / 48
    return mix("#222c44", "#a38d63", share) if share < 1 else mix("#a38d63", "#fff6d6", share - 1)
