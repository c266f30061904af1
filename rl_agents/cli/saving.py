"""Where and how `train` and `play` save an agent."""

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rl_agents.cli.printing import remark
from rl_agents.experiments.agent_factories import is_ours
from rl_envs.files import check_writable, write_file
from rl_envs.wrappers import sb3_class


def save_path(model: Any, out: Path | None, name: str) -> Path:
    """`out`, or a new file called `name`. A place that cannot take `model` is refused before any time is spent."""
    path = (out or Path()).expanduser()
    if path.is_dir():
        path = _unused(path / (re.sub(r"[^\w-]+", "-", name).strip("-") + ".zip"))
    path = path if path.suffix else path.with_suffix(".zip")
    is_sb3 = isinstance(model, sb3_class("BaseAlgorithm", "base_class"))
    check_writable(path, "a saved agent" if is_ours(model) else "a Stable-Baselines3 model" if is_sb3 else None)
    return path


@contextlib.contextmanager
def saved_if_interrupted(model: Any, path: Path | None) -> Iterator[None]:
    """After Ctrl-C, save `model` beside `path`, and leave any earlier file there as it is."""
    try:
        yield
    except KeyboardInterrupt:
        if path is not None:
            remark(f"Interrupted. Saved {save(model, _unused(path))}")
        raise


def save(model: Any, path: Path) -> Path:
    """Save `model`, and return where. If a file of another kind is in the way by now, the name gets a number."""
    try:
        if is_ours(model):
            return write_file(path, model.save)
        with tempfile.TemporaryDirectory() as folder:  # another library would write over whatever is there
            model.save(Path(folder, path.name))
            for file in filter(Path.is_file, sorted(Path(folder).rglob("*"))):
                write_file(path.parent / file.relative_to(folder), file.read_bytes())
        return path
    except FileExistsError:
        if _unused(path) == path:
            raise
        return save(model, _unused(path))


def _unused(path: Path) -> Path:
    """`path`, with a number added if it is taken."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(choice for choice in itertools.chain([path], numbered) if not choice.exists())
