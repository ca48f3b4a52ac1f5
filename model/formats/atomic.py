"""Writes a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stitchboard.model.errors import SaveError

_WAYS_OUT = {
    errno.ENOSPC: "the disk is full. Free some space, or save to another disk",
    errno.EDQUOT: "your disk quota is used up. Free some space, or save to another disk",
    errno.EACCES: "permission denied; the folder or file is read-only. Save somewhere else",
    errno.EPERM: "permission denied; the folder or file is read-only. Save somewhere else",
    errno.EROFS: "the disk is read-only. Save somewhere else",
    errno.ENOENT: "its folder does not exist. Create it, or save somewhere else",
    errno.EISDIR: "it is a folder. Give a file name",
}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary file that takes the place of `path` if the block succeeds.

    A link is followed, and the permissions of an existing file are kept.
    """
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".stitchboard-{secrets.token_hex(4)}.tmp"
    try:
        if target.is_dir():
            raise OSError(errno.EISDIR, "Is a directory")
        if target.exists() and not target.is_file():
            raise OSError(errno.EINVAL, "it is a device or pipe. Give a file name")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "Permission denied")
        temporary.touch(exist_ok=False)
        yield temporary
        with temporary.open("rb+") as stream:
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as cause:
        raise save_error(path, cause) from cause
    finally:
        with suppress(OSError):
            temporary.unlink()


def save_error(path: Path, cause: OSError) -> SaveError:
    reason = _WAYS_OUT.get(cause.errno or 0) or f"{cause.strerror or cause}. Save somewhere else"
    return SaveError(f"Cannot write {path}: {reason}.")
