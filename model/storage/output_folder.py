"""Fills a folder of the user's. Only files that we wrote, and that are unchanged, are ever touched.

A result is made in a hidden work folder and then moved into place. The record lists each result's
files with their digests. It may have come from anywhere, so no path in it can leave the folder.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from filelock import FileLock, Timeout

from stitchboard.model.storage.atomic import Draft, atomic_write, real, save_error, seal
from stitchboard.model.storage.text_files import UnreadableFile, read_json
from stitchboard.model.support.errors import SaveError
from stitchboard.model.support.wording import listing

# The record is JSON, but has no suffix, so that a search for *.json finds only the results.
RECORD, _LOCK = ".stitchboard-files", ".stitchboard-files.lock"
_FORMAT, _VERSION = "stitchboard-files", 1
_WORK = re.compile(r"\.stitchboard-[0-9a-f]{6}")
_NEW, _OLD = "n", "o"  # inside a work folder; short, as Vivado's paths are long already

Digests = dict[str, str]  # by path from the folder, with forward slashes


def digests_under(folder: Path) -> Digests:
    """The digests of a folder's files and links, at any depth."""
    paths = (Path(here, name) for here, inner, files in os.walk(folder) for name in inner + files)
    found = ((path.relative_to(folder).as_posix(), _digest(path)) for path in sorted(paths))
    return {name: digest for name, digest in found if digest}


def _digest(path: Path) -> str | None:
    if path.is_symlink():
        return f"link to {os.readlink(path)}"
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _obstacle(root: Path, name: str) -> str | None:
    """The link or file that stands where `name` needs a folder."""
    for parent in reversed(PurePath(name).parents[:-1]):
        place = root / parent
        if os.path.lexists(place) and (real(place) != real(root) / parent or not place.is_dir()):
            return parent.as_posix()
    return None


def _holds(root: Path, name: str, digest: str) -> bool:
    return _obstacle(root, name) is None and _digest(root / name) == digest


def _is_listing(digests: object) -> bool:
    def is_inside(name: str) -> bool:
        path = PurePath(name)
        is_plain = path.as_posix() == name and "\0" not in name and not path.anchor
        return is_plain and bool(path.parts) and ".." not in path.parts

    return isinstance(digests, dict) and all(
        is_inside(name) and isinstance(digest, str) for name, digest in digests.items()
    )


class OutputFolder:
    """An output folder as its record describes it. To change it, use `locked_folder`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: dict[str, Digests] = {}  # by a name such as "stitch"
        self._arriving: Digests | None = None  # while a result is being moved in
        if os.path.lexists(path / RECORD):
            self._read(path / RECORD)

    def _read(self, file: Path) -> None:
        try:
            stored = None if file.is_symlink() else read_json(file)
        except UnreadableFile:
            stored = None
        if isinstance(stored, dict) and stored.get("version") == _VERSION:
            results, arriving = stored.get("results"), stored.get("arriving", {})
            if isinstance(results, dict) and all(map(_is_listing, (*results.values(), arriving))):
                self.results, self._arriving = results, stored.get("arriving")
                return
        raise SaveError(
            f"{file}, the list of the files that Stitchboard wrote there, is damaged or is from a "
            "later release. Move the folder aside, or choose another."
        )

    def _write(self) -> None:
        results = {job: files for job, files in self.results.items() if files}
        if not results and self._arriving is None:
            (self.path / RECORD).unlink(missing_ok=True)
            return
        document = {"format": _FORMAT, "version": _VERSION, "results": results}
        moving = {} if self._arriving is None else {"arriving": self._arriving}
        with atomic_write(self.path / RECORD) as temporary:
            temporary.write_text(
                json.dumps(document | moving, indent=1, sort_keys=True) + "\n", "ascii"
            )

    def _recorded(self, name: str) -> set[str]:
        listings = (*self.results.values(), self._arriving or {})
        return {files[name] for files in listings if name in files}

    def owns(self, name: str) -> bool:
        """Whether that file is there as we wrote it."""
        return any(_holds(self.path, name, digest) for digest in self._recorded(name))

    def is_taken(self, name: str) -> bool:
        """Whether a file of the user's has that name."""
        return os.path.lexists(self.path / name) and not self.owns(name)

    def require_free(self, names: Iterable[str]) -> None:
        """Raises SaveError, naming the files of the user's that writing `names` would replace."""
        taken = dict[str, None]()
        for name in sorted(names):
            if detour := _obstacle(self.path, name):
                taken[detour] = None
            elif self.is_taken(name):
                taken[name] = None
        if not taken:
            return
        edited = [name for name in taken if self._recorded(name)]
        others = [name for name in taken if name not in edited]
        said = [f"{listing(others)}, which Stitchboard has no record of writing"] * bool(others)
        said += [f"{listing(edited)}, changed since Stitchboard wrote there"] * bool(edited)
        way_out = f"Move {'it' if len(taken) == 1 else 'them'} aside, or choose another folder."
        if not self.results:
            way_out += " If an earlier release filled this folder, move the folder aside once."
        raise SaveError(
            f"{self.path} holds {', and '.join(said)}. Going on would replace "
            f"{'that file' if len(taken) == 1 else 'those files'}. {way_out}"
        )


class LockedFolder(OutputFolder):
    """An output folder that is locked against other windows and commands."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._work: list[Path] = [
            item
            for item in path.iterdir()
            if _WORK.fullmatch(item.name) and item.is_dir() and not item.is_symlink()
        ]

    def new_draft(self) -> Path:
        """An empty folder in which to make a result."""
        work = self.path / f".stitchboard-{secrets.token_hex(3)}"
        work.mkdir()
        self._work.append(work)
        (work / _NEW).mkdir()
        return work / _NEW

    def draft_of(self, files: Mapping[str, bytes]) -> Path:
        draft = self.new_draft()
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        return draft

    def adopt(self, job: str, files: Mapping[str, bytes]) -> None:
        """Counts the files that have exactly these contents as ours."""
        for name, content in files.items():
            if _holds(self.path, name, digest := hashlib.sha256(content).hexdigest()):
                self.results.setdefault(job, {})[name] = digest

    def publish(self, job: str, draft: Path, kept: Collection[str] = ()) -> list[str]:
        """Replaces the job's last result, except `kept`, by the draft's files: all of them or none.

        Returns the names of the files that were removed.
        """
        new, last = digests_under(draft), self.results.get(job, {})
        self.require_free(new)
        others = {key: files for key, files in self.results.items() if key != job}
        needed = set(kept).union(new, *others.values())
        removed = [name for name in last if name not in needed and self.owns(name)]
        arriving = {name: new[name] for name in new if not _holds(self.path, name, new[name])}
        for name in arriving:
            file, target = draft / name, self.path / name
            if not file.is_symlink() and os.access(file, os.W_OK):
                seal(Draft(file, target, target.stat() if target.is_file() else None))
        before, self._arriving = self.results, arriving
        try:
            self._write()
            for name in (*removed, *arriving):
                if os.path.lexists(self.path / name):
                    _move(name, self.path, draft.with_name(_OLD))
            for name in arriving:
                _move(name, draft, self.path)
            # Results may share a file, such as a module of the library.
            self.results = {k: {n: new.get(n, d) for n, d in v.items()} for k, v in others.items()}
            self.results[job] = {name: last[name] for name in kept if name in last} | new
            self._arriving = None
            self._write()
        except BaseException:
            self.results, self._arriving = before, arriving
            self._roll_back()
            raise
        self._prune(removed)
        shutil.rmtree(draft.parent, ignore_errors=True)
        return removed

    def _roll_back(self) -> None:
        if self._arriving is None:
            return
        for name, digest in self._arriving.items():
            if _holds(self.path, name, digest):
                (self.path / name).unlink()
        recorded = (item for files in self.results.values() for item in files.items())
        for name, digest in recorded:
            if _obstacle(self.path, name) is None and not os.path.lexists(self.path / name):
                for work in self._work:
                    if _holds(work, f"{_OLD}/{name}", digest):
                        _move(name, work / _OLD, self.path)
        self._arriving = None
        self._write()

    def _prune(self, removed: Iterable[str]) -> None:
        parents = {parent for name in removed for parent in PurePath(name).parents[:-1]}
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # it holds something else
                (self.path / parent).rmdir()

    def settle(self) -> None:
        """Puts the last result back if a run stopped halfway, and clears the work folders away."""
        self._roll_back()
        while self._work:
            shutil.rmtree(self._work.pop(), ignore_errors=True)


def _move(name: str, source: Path, target: Path) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).rename(target / name)


@contextmanager
def locked_folder(path: Path) -> Iterator[LockedFolder]:
    """Creates and locks an output folder. File faults inside the block become SaveError."""
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        if (path / _LOCK).is_symlink():
            raise SaveError(f"{path / _LOCK} is a link. Remove it, or choose another folder.")
        with suppress(NotImplementedError):  # some network file systems have no locks
            lock.acquire()
        try:
            folder = LockedFolder(path)
            folder.settle()
            try:
                yield folder
            finally:
                folder.settle()
        finally:
            with suppress(OSError):  # Windows removes it on release
                (path / _LOCK).unlink()
            lock.release()
    except Timeout:
        message = f"Another run of Stitchboard is writing to {path}."
        raise SaveError(f"{message} Wait, or choose another folder.") from None
    except OSError as cause:
        raise save_error(path, cause) from cause


def write_files(path: Path, job: str, files: Mapping[str, bytes]) -> None:
    """Makes `files` the job's result in that folder, in place of its last one."""
    with locked_folder(path) as folder:
        folder.publish(job, folder.draft_of(files))
