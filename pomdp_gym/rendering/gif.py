"""Write frames to a looping GIF as they come, so that a long episode takes no more memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image

from ..core.arrays import Array, Bools
from ..core.files import drafting

_UNCHANGED = 255
"""The transparent palette entry."""
_KEEP_LAST_FRAME = 1


def write_gif(path: Path, frames: Iterable[tuple[Array, float]]) -> None:
    """Write pairs of pixels and seconds. The path is replaced only once the file is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with drafting(path) as draft, draft.open("wb") as file:
        previous = None
        for pixels, seconds in frames:
            if previous is None:
                blank = Image.new("P", pixels.shape[1::-1])
                file.writelines(GifImagePlugin.getheader(blank, info={"loop": 0})[0])
                previous = ~pixels
            file.writelines(_encode(pixels, (pixels != previous).any(axis=2), seconds))
            previous = pixels
        file.write(b";")


def _encode(pixels: Array, changed: Bools, seconds: float) -> list[bytes]:
    """One frame: the pixels that changed, with a palette of their own."""
    if not changed.any():
        changed[0, 0] = True
    rows, columns = np.flatnonzero(changed.any(axis=1)), np.flatnonzero(changed.any(axis=0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    indices = np.full(changed[box].shape, _UNCHANGED, np.uint8)
    # A round of k-means brings the colours of flat areas back, which would otherwise blotch.
    strip = Image.fromarray(pixels[changed][None])
    strip = strip.quantize(_UNCHANGED, Image.Quantize.MAXCOVERAGE, kmeans=1)
    indices[changed[box]] = np.asarray(strip)[0]
    image = Image.fromarray(indices)
    image.putpalette(bytes(strip.getpalette() or ()).ljust(3 * 256, b"\0"))
    return GifImagePlugin.getdata(
        image,
        (int(columns[0]), int(rows[0])),
        duration=10 * round(100 * seconds),
        transparency=_UNCHANGED,
        disposal=_KEEP_LAST_FRAME,
        include_color_table=True,
    )
