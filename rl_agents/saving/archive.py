"""The zip file: `agent.json`, and one `.npy` for each array."""

import contextlib
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rl_agents.loops.episodes import require_same_spaces
from rl_agents.saving import codec
from rl_agents.saving.migration import values_from_format_1
from rl_envs.compiled import Array
from rl_envs.files import write_file

FORMAT = 2
MANIFEST = "agent.json"
SPACES = "observation_space", "action_space"
MAX_MANIFEST_BYTES = 64 * 2**20
MAX_INFLATION_BYTES = 256 * 2**20  # how much larger than the file its arrays may be, if someone has compressed it


class SavedFileError(ValueError):
    """A file is not a whole, valid saved agent."""


def write(target: Any, manifest: dict[str, Any], values: Mapping[str, Any], suffix: str = ".zip") -> None:
    """Write numbers and arrays to a buffer or a path."""
    if isinstance(target, str | os.PathLike):
        write_file(_with_suffix(target, suffix), lambda file: _write(file, manifest, values))
    else:
        _write(target, manifest, values)


def _with_suffix(name: str | os.PathLike[str], suffix: str) -> Path:
    """As in SB3, ".zip" is added only to a name with no suffix. Other files always get theirs, so as not to clash."""
    path = Path(name).expanduser()
    return path if path.suffix == suffix or (path.suffix and suffix == ".zip") else Path(f"{path}{suffix}")


def _write(file: Any, manifest: dict[str, Any], values: Mapping[str, Any]) -> None:
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    numbers = {name: value for name, value in values.items() if name not in arrays}
    text = json.dumps({"format": FORMAT, **manifest, "numbers": numbers, "arrays": list(arrays)})
    if len(text) > MAX_MANIFEST_BYTES:
        raise ValueError("the settings are too large to save: give long lists as NumPy arrays")
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(MANIFEST, text)
        for name, array in arrays.items():
            if array.dtype.kind not in "biuf":
                raise ValueError(f"only arrays of numbers can be saved, and a setting holds {array.dtype}")
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 2**30) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


class Archive:
    """An open file. Sizes are checked before any memory is taken."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, names = archive, archive.namelist()
        if {"data", "policy.pth"} <= set(names):
            raise ValueError("it was saved by Stable-Baselines3, so load it with SB3")
        if MANIFEST not in names:
            raise ValueError(f"it has no {MANIFEST}")
        if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"its {MANIFEST} is over the limit of {MAX_MANIFEST_BYTES:,} bytes")
        if sum(entry.file_size - entry.compress_size for entry in archive.infolist()) > MAX_INFLATION_BYTES:
            raise ValueError(f"unpacking it would add more than the limit of {MAX_INFLATION_BYTES:,} bytes")
        with archive.open(MANIFEST) as entry:
            self.manifest = json.loads(entry.read(MAX_MANIFEST_BYTES))
        if (version := self.manifest["format"]) not in range(1, FORMAT + 1):
            raise ValueError(f"it has format {version!r}, and this version reads up to {FORMAT}: upgrade rl-classics")

    def require_class(self, name: str) -> None:
        if self.manifest["class"] != name:
            raise ValueError(f"it holds a {self.manifest['class']}, not a {name}")

    def values(self) -> dict[str, Any]:
        """Every number and array, by its path in the present format."""
        values = self.manifest["numbers"] | {name: self._array(name) for name in dict.fromkeys(self.manifest["arrays"])}
        return values_from_format_1(values) if self.manifest["format"] == 1 else values

    def values_for(self, class_name: str, spaces: tuple[Any, Any]) -> dict[str, Any]:
        """`values`, if the file holds that class with that observation space and action space."""
        self.require_class(class_name)
        values = self.values()
        require_same_spaces(spaces, [tuple(codec.decode_all(self.manifest, SPACES, values).values())], "the file")
        return values

    def _array(self, name: str) -> Array:
        if f"{name}.npy" not in self.archive.NameToInfo:
            raise KeyError(name)
        info = self.archive.getinfo(f"{name}.npy")
        with self.archive.open(info) as entry:
            if np.lib.format.read_magic(entry) != (1, 0):
                raise ValueError(f"{name} is not a plain array")
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(entry)
            if dtype.kind not in "biuf":
                held = "pickled objects" if dtype.hasobject else dtype
                raise ValueError(f"{name} holds {held}, and only numbers are loaded")
            size = math.prod(shape) * dtype.itemsize
            if size != info.file_size - entry.tell() or min(shape, default=0) < 0:
                raise ValueError(f"{name} does not hold the data for its shape {shape}")
            flat = np.frombuffer(entry.read(size), dtype)  # reading to the end checks the CRC
        flat = flat.view(np.uint8) != 0 if dtype.kind == "b" else flat
        return flat.reshape(shape, order="F" if by_columns else "C")


@contextlib.contextmanager
def reading(source: Any, suffix: str = ".zip") -> Iterator[Archive]:
    """Open a buffer, or a path that may leave out `suffix`. Any fault in the contents becomes a `SavedFileError`."""
    with contextlib.ExitStack() as stack:
        name = "this buffer"
        if isinstance(source, str | os.PathLike):
            plain = Path(source).expanduser()
            name = str(
                next(filter(Path.is_file, (_with_suffix(plain, suffix), plain, Path(f"{plain}{suffix}"))), plain)
            )
            source = stack.enter_context(open(name, "rb"))
        elif not hasattr(source, "read"):
            raise TypeError(f"expected a path or a binary buffer, not {type(source).__name__}")
        try:
            yield Archive(stack.enter_context(zipfile.ZipFile(source)))
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise SavedFileError(f"cannot load {name}: it is cut off, damaged or not a zip file ({error})") from error
        except KeyError as error:
            raise SavedFileError(f"cannot load {name}: it lacks {error}") from error
        except Exception as error:  # the contents reach zipfile, json, NumPy and Gymnasium, and each has its own kinds
            raise SavedFileError(f"cannot load {name}: {str(error) or type(error).__name__}") from error
