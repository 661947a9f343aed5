"""Write frames to a looping GIF as they come, so that a long episode takes no more memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image

from ..core.arrays import Array, Bools
from ..core.files import drafting

_UNCHANGED = 255
"""The transparent palette entry."""
_EXACT_COLOURS = 48
_KEEP_LAST_FRAME = 1


def write_gif(path: Path, frames: Iterable[tuple[Array, float]]) -> None:
    """Write pairs of pixels and seconds. The path is replaced only once the file is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with drafting(path) as draft, draft.open("wb") as file:
        previous = None
        for pixels, seconds in frames:
            colours = _packed(pixels)
            if previous is None:
                blank = Image.new("P", colours.shape[::-1])
                file.writelines(GifImagePlugin.getheader(blank, info={"loop": 0})[0])
                previous = ~colours
            file.writelines(_encode(colours, colours != previous, seconds))
            previous = colours
        file.write(b";")


def _encode(colours: Array, changed: Bools, seconds: float) -> list[bytes]:
    """One frame: the pixels that changed, with a palette of their own."""
    if not changed.any():
        changed[0, 0] = True
    rows, columns = np.flatnonzero(changed.any(axis=1)), np.flatnonzero(changed.any(axis=0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    indices = np.full(changed[box].shape, _UNCHANGED, np.uint8)
    palette, indices[changed[box]] = _quantise(colours[changed])
    image = Image.fromarray(indices)
    image.putpalette(palette.ljust(3 * 256, b"\0"))
    return GifImagePlugin.getdata(
        image,
        (int(columns[0]), int(rows[0])),
        duration=10 * round(100 * seconds),
        transparency=_UNCHANGED,
        disposal=_KEEP_LAST_FRAME,
        include_color_table=True,
    )


def _quantise(colours: Array) -> tuple[bytes, Array]:
    """A palette and each pixel's entry. Common colours stay exact, or flat areas would blotch."""
    distinct, inverse, counts = np.unique(colours, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    exact = len(order) if len(order) <= _UNCHANGED else _EXACT_COLOURS
    entries = np.empty(len(order), np.uint8)
    entries[order[:exact]] = np.arange(exact)
    palette = _unpacked(distinct[order[:exact]]).tobytes()
    if len(rare := order[exact:]):
        strip = Image.fromarray(_unpacked(distinct[rare])[None])
        reduced = strip.quantize(_UNCHANGED - exact, Image.Quantize.MAXCOVERAGE)
        entries[rare] = exact + np.asarray(reduced)[0]
        palette += bytes(reduced.getpalette() or ())[: 3 * (_UNCHANGED - exact)]
    return palette, entries[inverse]


def _packed(pixels: Array) -> Array:
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    packed: Array = red << 16 | green << 8 | blue
    return packed


def _unpacked(colours: Array) -> Array:
    return np.stack([colours >> 16, colours >> 8, colours], axis=-1).astype(np.uint8)
