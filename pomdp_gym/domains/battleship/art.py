"""Battleship's ships and shots."""

from functools import cache

from ...rendering.art.shapes import disc, group, path, placed, slab, stroke
from ...rendering.style import BAD, GOLD, INK, MUTED, WHITE

WATER = "#e6eff6"

SPLASH = group(disc(0, 0, 27, WHITE, MUTED, 5), disc(0, 0, 9, MUTED))
_BURST = (
    "M0 -44 L11 -22 L33 -31 L26 -8 L46 4 L23 13 L27 37 L6 25 L-10 45 L-15 21 L-40 23 L-26 2 "
    "L-42 -18 L-17 -19 Z"
)
BLAST = path(_BURST, BAD, WHITE, 5) + placed(path(_BURST, GOLD), scale=0.48)

_TURRET = stroke("M0 -5 H27 M0 5 H27", INK, 4.5) + disc(0, 0, 14, "#6b7684", INK, 3)
_BRIDGE = slab((-26, -16, 52, 32), 7, "#e3e6ea", INK, 3) + disc(-7, 0, 8, "#6b7684", INK, 3)


@cache
def ship(length: int) -> str:
    """A ship from above, heading east, that fills the picture's width."""
    end = 50 * length - 8
    hull = (
        f"M{18 - end} -31 H{end - 66} Q{end - 20} -28 {end} 0 Q{end - 20} 28 {end - 66} 31 "
        f"H{18 - end} Q{-end} 28 {-end} 0 Q{-end} -28 {18 - end} -31 Z"
    )
    fittings = []
    for cell in range(length):
        x = 100 * cell - 50 * (length - 1)
        if cell == (length - 1) // 2:
            fittings.append(placed(_BRIDGE, x - 4 * (length == 1)))
        else:
            fittings.append(
                placed(_TURRET, x - 16) if x > 0 else placed(_TURRET, x + 10, angle=180)
            )
    return placed(group(path(hull, "#aab2bd", INK, 4.5), *fittings), scale=1 / length)
