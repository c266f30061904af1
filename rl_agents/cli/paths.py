"""Where `train` and `play` save an agent."""

import itertools
import re
import tempfile
from pathlib import Path

from rl_agents.experiments.reports.tables import writable


def save_path(out: Path | None, name: str) -> Path:
    """`out`, or a new file called `name`. A place that cannot take it is refused before any time is spent."""
    if out is None or out.expanduser().is_dir():
        out = unused((out or Path()).expanduser() / (re.sub(r"[^\w-]+", "-", name).strip("-") + ".zip"))
    path = writable(out if out.suffix else out.with_suffix(".zip"))
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    return path


def unused(path: Path) -> Path:
    """`path`, with a number added if it is taken."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(choice for choice in itertools.chain([path], numbered) if not choice.exists())
