"""Writing files: whole or not at all, and never over a file of another kind."""

import contextlib
import os
import re
import sys
import tempfile
import time
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

DRAFT = re.compile(r"\.[0-9a-f]{32}\.tmp")
SECONDS_TO_LOCK = 60  # a draft that is younger may be new, and not yet locked by its writer
SIGNATURES = {
    rb"\x89PNG": "a PNG picture",
    rb"\xff\xd8\xff": "a JPEG picture",
    rb"GIF8": "a GIF",
    rb"%PDF": "a PDF",
    rb"....ftyp": "an MP4 video",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"\s*<(?i:!doctype html|html)": "a web page",
    rb"\s*<(\?xml|svg)": "an SVG picture",
    rb'\s*(\{\s*["}]|\[\s*[\[{"\]])': "JSON",
    rb"[^\x00-\x08]*\Z": "text",
}


def write_file(
    path: str | os.PathLike[str], content: bytes | Callable[[BinaryIO], object], any_kind: bool = False
) -> Path:
    """Write a hidden draft beside `path`, and rename it once it is on disk. Return the path, with `~` expanded.

    :param path: where to write. Missing folders are made.
    :param content: the bytes, or a function that writes them to the open file.
    :param any_kind: whether to replace a file of another kind, which otherwise raises `FileExistsError`.
    """
    path = Path(path).expanduser()
    write = content if callable(content) else lambda file: file.write(content)
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced, and a folder is an error
        with path.open("wb") as file:
            write(file)
        return path
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(draft.open("xb"))
            _lock(file)
            write(file)
            file.flush()
            os.fsync(file.fileno())
            if target.exists() and not any_kind:
                _check_kind(path, kind_of(draft))
            if sys.platform == "win32":  # it cannot rename an open file
                stack.close()
            elif target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        if str(error.filename) == str(draft):  # name the user's file, which on Windows may be open in another program
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
    return path


def check_writable(path: str | os.PathLike[str], kind: str | None) -> None:
    """Raise now what `write_file` would raise after a long run. `kind` is as from `kind_of`, or None if unknown."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if path.is_file() and kind is not None:
        _check_kind(path, kind)
    if path.is_file() or not path.exists():
        try:
            tempfile.TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())).close()
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror}") from error


def _check_kind(path: Path, new: str | None) -> None:
    if (old := kind_of(path)) not in (None, new):
        raise FileExistsError(f"{path} holds {old}, not {new}: choose another name, or delete it first")


def kind_of(path: Path) -> str | None:
    """What a file holds, in words, or None if it is empty or a zip that was cut off."""
    with path.open("rb") as file:
        head = file.read(512)
    if not head.startswith(b"PK"):
        found = (kind for signature, kind in SIGNATURES.items() if re.match(signature, head, re.DOTALL))
        kind = next(found, "binary data") if head else None
        return "a Python script" if kind == "text" and path.suffix == ".py" else kind
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if "agent.json" not in names:
                return "a Stable-Baselines3 model" if "policy.pth" in names else "a zip archive"
            with archive.open("agent.json") as manifest:
                return "a replay buffer" if b'"class": "replay buffer"' in manifest.read(64) else "a saved agent"
    except zipfile.BadZipFile:
        return None


def _lock(file: BinaryIO) -> bool:
    """Mark a draft as in use until it is closed. Return False if another process has. Windows does so by itself."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def _remove_abandoned_drafts(folder: Path) -> None:
    """A process that is killed leaves its draft behind, unlocked."""
    for name in filter(DRAFT.fullmatch, os.listdir(folder)):
        with contextlib.suppress(OSError):
            draft = folder / name
            status = draft.stat()
            if (status.st_size and sys.platform != "win32") or time.time() - status.st_mtime > SECONDS_TO_LOCK:
                with draft.open("rb") as file:
                    abandoned = _lock(file)
                if abandoned:
                    draft.unlink()
