"""Machine code on disk, filed under a hash of everything that went into it."""

import contextlib
import hashlib
import inspect
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import numpy as np

from rl_envs.files import write_file

_sources: dict[str, bytes] = {}


def note_source(module: str) -> None:
    """Read a module's source as it is imported, so that a later edit is never taken for the code in memory."""
    if module not in _sources:
        _sources[module] = Path(inspect.getfile(sys.modules[module])).read_bytes()


def fingerprint(modules: Iterable[str], *facts: object) -> str:
    """Hash `facts`, the compiler, `modules`, and the compiled code and constants that they import."""
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    pending, seen = sorted(modules), set()
    while pending:
        module = pending.pop()
        if module in seen or module not in _sources:
            continue
        seen.add(module)
        digest.update(_sources[module])
        for name, value in vars(sys.modules[module]).items():
            if isinstance(value, int | float | tuple | np.generic):
                digest.update(f"{name}={value!r}".encode())
            elif isinstance(value, ModuleType):
                pending.append(value.__name__)
            elif callable(value):
                pending.append(getattr(value, "__module__", ""))
    return digest.hexdigest()


def folder() -> Path:
    """Where machine code is kept: under `NUMBA_CACHE_DIR` if that is set, else in the user's cache folder."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "rl-classics")
    import platformdirs

    return platformdirs.user_cache_path("rl-classics")


def read(key: str) -> bytes | None:
    """The code filed under `key`, or None if it is absent or damaged."""
    try:
        data = (folder() / key).read_bytes()
    except OSError:
        return None
    checksum, code = data[:32], data[32:]
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    """File `code` atomically. Where nothing can be written, the next process compiles again."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(folder() / key, _checksum(key, code) + code, any_kind=True)


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
