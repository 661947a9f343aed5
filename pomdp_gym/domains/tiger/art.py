"""The tiger, the treasure and their doors."""

from ...rendering.art.shapes import disc, group, mirrored, oval, path, placed, slab, stroke
from ...rendering.style import GOLD, INK, WHITE

_FUR, _SHADOW, _CREAM, _STRIPE = "#f28c1e", "#d9730d", "#fff6e6", "#2a1d16"
_WOOD, _DARK_WOOD, _STONE = "#a9713f", "#6f4522", "#b9bec6"

_HEAD = group(
    mirrored(
        path("M17 -31 C20 -47 38 -50 41 -38 C43 -31 40 -24 35 -19 Z", _FUR, _STRIPE, 2),
        path("M25 -31 C27 -40 34 -42 36 -36 C37 -32 35 -28 33 -25 Z", _CREAM),
    ),
    path(
        "M0 -36 C20 -36 35 -28 39 -10 L47 3 L42 5 L48 16 L41 16 L42 27 L34 25 L31 35 L23 31 "
        "C16 41 8 43 0 43 C-8 43 -16 41 -23 31 L-31 35 L-34 25 L-42 27 L-41 16 L-48 16 L-42 5 "
        "L-47 3 L-39 -10 C-35 -28 -20 -36 0 -36 Z",
        _CREAM,
        _STRIPE,
    ),
    path(
        "M0 -35 C20 -35 34 -27 38 -10 C41 6 32 18 19 21 L0 14 L-19 21 C-32 18 -41 6 -38 -10 "
        "C-34 -27 -20 -35 0 -35 Z",
        _FUR,
    ),
    mirrored(
        path("M7 -7 C7 -19 22 -21 28 -11 C29 -1 17 4 7 -7 Z", _CREAM),
        path("M9 -4 C11 -12 20 -13 26 -10 C24 -2 16 -1 9 -4 Z", GOLD, _STRIPE, 1.8),
        oval(17, -7, 2.5, 3.6, _STRIPE),
        disc(18, -8.5, 0.9, WHITE),
        stroke("M9 -4 Q7 0 8 5", _STRIPE, 1.6),
        path("M0 -33 Q9 -34 17 -29 Q8 -30 0 -28 Z", _STRIPE),
        path("M0 -25.5 Q8 -27 15 -22 Q7 -23 0 -21 Z", _STRIPE),
        path("M0 -18.5 Q4 -19 8 -16 Q4 -16 0 -14 Z", _STRIPE),
        path("M33 -23 Q27 -24 21 -22 Q29 -20 36 -16 Z", _STRIPE),
        path("M39 -9 Q35 0 23 4 Q36 4 42 -3 Z", _STRIPE),
        path("M42 6 Q35 11 24 11 Q35 16 43 12 Z", _STRIPE),
        path("M37 19 Q31 21 24 19 Q29 25 35 24 Z", _STRIPE),
    ),
    path("M-12 25 Q-10 38 0 38 Q10 38 12 25 Z", "#8c2f2a", _STRIPE, 1.5),
    oval(0, 34, 5, 3, "#ee8b8b"),
    mirrored(
        path("M5.5 26 L8.5 34.5 L11.5 25 Z", WHITE, _STRIPE, 0.7),
        path("M0 12 C8 6 20 11 20 19 C20 28 6 31 0 23 Z", WHITE),
        stroke("M0 16 V22 C5 30 16 29 19 22", _STRIPE, 1.7),
        stroke("M14 18 L29 16 M14 21 L28 24", _STRIPE, 0.6),
    ),
    path("M-8 9 Q0 6 8 9 Q7 14 0 18 Q-7 14 -8 9 Z", "#d9667a", _STRIPE, 1.5),
)
TIGER_HEAD = placed(_HEAD, 0, 2)

_TAIL = "M22 42 C38 44 39 30 35 22 C32 15 33 9 37 6"
TIGER = group(
    stroke(_TAIL, _STRIPE, 7.2),
    stroke(_TAIL, _FUR, 5),
    stroke("M32 38 L35 41 M34.5 32 L39 32 M33 24 L37.5 22.5 M31.5 16 H35.5", _STRIPE, 1.8),
    stroke("M35.2 8 L37 6", _STRIPE, 5),
    mirrored(
        path("M14 18 C29 18 33 36 28 45 H12 Z", _SHADOW, _STRIPE, 1.2),
        path("M26 24 Q22 25 19 29 Q24 27 28 28 Z M30 32 Q25 32 21 36 Q26 35 30 36 Z", _STRIPE),
        oval(24, 45, 7.5, 3.8, _CREAM, _STRIPE, 1.2),
    ),
    path("M-17 -6 C-23 8 -20 26 -16 44 H16 C20 26 23 8 17 -6 Z", _FUR, _STRIPE, 1.2),
    path("M-11 -2 C-12 12 -4 20 -3 44 H3 C4 20 12 12 11 -2 Z", _CREAM),
    mirrored(
        stroke("M4.5 22 L3.5 44", _STRIPE, 1.2),
        path("M20 6 Q16 10 10 11 Q16 13 20 10 Z M20 15 Q15 19 8 19 Q15 22 20 19 Z", _STRIPE),
        path("M19 25 Q14 28 8 27 Q14 31 18 29 Z M17.5 34 Q13 36 8 35 Q13 39 17 37 Z", _STRIPE),
        path("M2.5 48.5 C1 39 19 39 17.5 48.5 Z", _CREAM, _STRIPE, 1.2),
        stroke("M7.5 45 V48 M12.5 45 V48", _STRIPE, 0.9),
    ),
    placed(_HEAD, 0, -20, 0.6),
)

_SPARKLE = path("M0 -8 Q1 -1 8 0 Q1 1 0 8 Q-1 1 -8 0 Q-1 -1 0 -8 Z", GOLD)
_COINS = ((-22, 1), (22, 1), (-11, -5), (12, -5), (0, -10), (-3, 1), (9, 3), (-13, 4))
TREASURE = group(
    path("M-36 6 L-40 -20 Q-40 -32 -28 -32 H28 Q40 -32 40 -20 L36 6 Z", _WOOD, INK),
    path("M-30 6 L-33 -19 Q-33 -25 -27 -25 H27 Q33 -25 33 -19 L30 6 Z", "#4a2c15"),
    *(disc(x, y, 8, GOLD, "#b8860b", 1.4) for x, y in _COINS),
    slab((-38, 6, 76, 40), 3, _WOOD, INK),
    stroke("M-37 24 H37 M-37 35 H37", _DARK_WOOD, 1.2),
    mirrored(slab((22, 6, 9, 40), 1, GOLD, INK, 1.6)),
    slab((-40, 5, 80, 9), 2, GOLD, INK),
    slab((-7, 10, 14, 18), 3, GOLD, INK),
    path("M0 16 L2 23 H-2 Z", INK, INK),
    placed(_SPARKLE, -20, -41, 0.8),
    placed(_SPARKLE, 26, -42, 0.6),
    placed(_SPARKLE, 21, -15, 0.7),
)

_ARCH = "M-30 49 V-13 A30 30 0 0 1 30 -13 V49 Z"
DOORWAY = group(
    path("M-36 49 V-13 A36 36 0 0 1 36 -13 V49 Z", _STONE, "#8b929c", 0.6),
    mirrored(
        stroke(
            "M30 34 H36 M30 19 H36 M30 4 H36 M30 -11 H36 M27.7 -24.5 L33.3 -26.8 "
            "M19.3 -36 L23.1 -40.6 M6.2 -42.3 L7.5 -48.2",
            "#8b929c",
            0.6,
        )
    ),
    path(_ARCH, "#39424f"),
    path("M-30 49 L-22 38 H22 L30 49 Z", "#4d5867"),
)
_PLANKS = "M-18 -37 V49 M-6 -42.4 V49 M6 -42.4 V49 M18 -37 V49"
DOOR = group(
    path(_ARCH, _WOOD, _DARK_WOOD, 0.8),
    stroke(_PLANKS, _DARK_WOOD, 0.6),
    *(slab((-30, y, 60, 4), 0.5, "#3d4450") for y in (-15, 30)),
    *(disc(x, y, 0.9, _STONE) for x in range(-24, 25, 12) for y in (-13, 32)),
    disc(22, 10, 2, "#3d4450"),
    disc(22, 13.5, 3.6, "none", GOLD, 1.3),
)
GLASS_DOOR = f'<g opacity="0.2">{path(_ARCH, _WOOD)}{stroke(_PLANKS, _CREAM, 0.5)}</g>' + group(
    path(_ARCH, "none", _WOOD, 2.2), disc(26, 13.5, 2.6, "none", GOLD, 1.1)
)
"""A shut door that the viewer can see through."""
OPEN_DOOR = group(
    path("M-30 47 V-13 C-31 -30 -38 -42 -47 -45 V49.5 Z", _WOOD, _DARK_WOOD, 0.8),
    stroke("M-36 -33 V47.5 M-41.5 -41 V48.5", _DARK_WOOD, 0.6),
    path("M-30 -13 L-47 -17 V-12.5 L-30 -9.5 Z M-30 29 L-47 31 V35.5 L-30 32.5 Z", "#3d4450"),
)
