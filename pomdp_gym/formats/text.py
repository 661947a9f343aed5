"""Read a text file that a user wrote, however it was saved."""

import os
from pathlib import Path

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_text(path: str | os.PathLike[str]) -> str:
    """A file's text, with no byte order mark and with a line feed at the end of each line."""
    try:
        return decode(Path(path).read_bytes())
    except UnicodeError as error:
        raise ValueError(f"{path}: {error}") from None


def decode(data: bytes) -> str:
    """As `read_text`, for a file's bytes. Raises UnicodeError if they are not text."""
    from charset_normalizer import from_bytes

    # Letter statistics misjudge short files and tables of numbers. With a sample of one character,
    # the byte order mark decides, or else the first of the encodings in which the bytes are valid.
    best = from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=9,
        preemptive_behaviour=False,
    ).best()
    # Some Windows tools end a file with Ctrl-Z.
    text = str(best).rstrip("\x1a\0")
    if best is None or "\0" in text:
        raise UnicodeError("this is not a text file, or UTF-16 without its mark; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
