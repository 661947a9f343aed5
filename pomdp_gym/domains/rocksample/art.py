"""RockSample's rover and rocks."""

from ...rendering.art.shapes import disc, group, path, placed, slab, stroke
from ...rendering.style import BELIEF, GOOD, INK, OBSERVED, WHITE

SAND = "#f6e7d3"

ROVER = group(
    stroke("M17 0 V-25 M-27 -2 L-33 -22", INK, 4),
    disc(-34, -25, 4.5, OBSERVED, INK, 2.5),
    slab((1, -42, 38, 21), 7, WHITE, INK, 3.5),
    slab((12, -37, 22, 11), 5, INK),
    disc(18.5, -31.5, 3, "#8fdcff"),
    disc(28, -31.5, 3, "#8fdcff"),
    slab((-40, -3, 76, 23), 7, WHITE, INK, 3.5),
    slab((-23, -11, 32, 8), 2, BELIEF, INK, 3),
    stroke("M-29 8 H-6", BELIEF, 4),
    stroke("M-31 33 L-16 20 L-1 33 M10 20 L29 33", INK, 4),
    *(disc(x, 34, 12, INK) + disc(x, 34, 4.5, "#c9ced6") for x in (-31, -1, 29)),
)

_OUTLINE = "M-42 24 L-36 -8 L-16 -30 L14 -33 L35 -12 L43 22 L28 34 H-26 Z"
ROCK = group(
    path(_OUTLINE, "#9aa1ab"),
    path("M-36 -8 L-16 -30 L14 -33 L8 -8 L-14 2 Z", "#bcc2ca"),
    path("M14 -33 L35 -12 L43 22 L28 34 L16 12 L8 -8 Z", "#7d8591"),
    path(_OUTLINE, "none", "#4a525d", 3),
)
_CRYSTAL = group(
    path("M0 -38 L13 -22 L9 16 H-9 L-13 -22 Z", GOOD),
    path("M0 -38 V16 H-9 L-13 -22 Z", "#62dfb8"),
    path("M0 -38 L13 -22 L9 16 H-9 L-13 -22 Z", "none", "#04503c", 3),
)
GOOD_ROCK = group(
    placed(ROCK, 0, 6, 0.95),
    placed(_CRYSTAL, -17, 3, 0.8, -34),
    placed(_CRYSTAL, 18, 4, 0.75, 36),
    placed(_CRYSTAL, 0, -5, 1.1),
)
UNKNOWN_ROCK = group(
    path(_OUTLINE, "#d9dce1", "#4a525d", 3),
    stroke("M-11 -10 C-11 -24 12 -24 12 -10 C12 -2 0 -2 0 8", INK, 7),
    disc(0, 21, 4.5, INK),
)
