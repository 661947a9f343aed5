"""Write a file whole or not at all, and find out before long work whether that will be possible."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write to, which replaces `path` only if the block ends without an error."""
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {target}: there is no folder {target.parent}")
    draft = target.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.filename != str(draft):
            raise
        raise type(error)(error.errno, error.strerror, str(target)) from None
    finally:
        draft.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Refuse a folder that takes no new files, or that cannot be made. It leaves nothing behind."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot write in {folder}: {nearest} is not a folder")
    try:
        # Permissions alone do not tell of a read-only or full disk.
        with tempfile.NamedTemporaryFile(dir=nearest, prefix=".", buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        raise type(error)(f"cannot write in {nearest}: {error.strerror}") from None
