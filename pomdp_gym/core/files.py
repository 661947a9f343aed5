"""Write a file whole or not at all."""

import os
import secrets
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
