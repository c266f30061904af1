"""Arrays in the files that `np.save`, `np.savez` and `scipy.sparse.save_npz` write. Pickles are never opened."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

SUFFIXES = (".npy", ".npz")
MAX_BYTES = 4_000_000_000  # unpacked: room for a dense T and R at the limit of a table
OTHER_NAMES = {"p": "T", "t": "T", "transitions": "T", "r": "R", "rewards": "R", "isd": "start"}
MDP_SETTINGS = ("T", "R", "start", "terminal", "legal", "order", "pay_terminal")


class ArrayFile:
    """The `arrays` in a file, by name. A .npy file or a sparse matrix is one array, with the name ""."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.arrays = self._read()
        except (ValueError, EOFError, KeyError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            is_pickle = "pickle" in str(error)
            cause = (
                "it holds Python objects or text, which are not opened; save arrays of numbers" if is_pickle else error
            )
            raise ValueError(f"cannot read arrays from {path}: {cause}") from None

    def _read(self) -> dict[str, Any]:
        self._check_size(self.path.stat().st_size)
        with self.path.open("rb") as file:
            found = np.load(file, allow_pickle=False)
            if isinstance(found, np.ndarray):
                return {"": found}
            self._check_size(sum(member.file_size for member in found.zip.infolist()))
            if not {"format", "shape", "data"} <= set(found):
                return {name: array if np.ndim(array) else np.asarray(array).item() for name, array in found.items()}
        from scipy.sparse import load_npz

        matrix = load_npz(self.path)
        if hasattr(matrix, "check_format"):  # SciPy's compiled code trusts the indices
            matrix.check_format()
        return {"": matrix}

    @staticmethod
    def _check_size(size: int) -> None:
        if size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES:,} bytes")

    def array(self, setting: str) -> Any:
        """The array that is named after `setting`, or else the only one."""
        matching = [array for name, array in self.arrays.items() if _setting(name) == setting]
        if len(found := matching or list(self.arrays.values())) != 1:
            raise ValueError(f"{self.path} holds {self._names()}; name one of them {setting} when you save it")
        return found[0]

    def mdp_settings(self) -> dict[str, Any]:
        """All the arrays, as settings of `MDP-v0`."""
        settings = {_setting(name): array for name, array in self.arrays.items()}
        if not {"T", "R"} <= settings.keys() <= set(MDP_SETTINGS) or len(settings) < len(self.arrays):
            raise ValueError(
                f"{self.path} holds {self._names()}, but an MDP has T and R, and maybe {', '.join(MDP_SETTINGS[2:])}."
                f" Save it as np.savez(file, T=T, R=R), or pick from it with: mdp -e T=@{self.path.name} -e R=@..."
            )
        return settings

    def _names(self) -> str:
        return ", ".join(self.arrays) or "no named array"


def _setting(name: str) -> str:
    return OTHER_NAMES.get(name.lower(), name.lower())
