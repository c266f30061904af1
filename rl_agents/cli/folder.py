"""The `--out` folder. It shows the latest experiment, and never loses a file of an earlier one."""

import contextlib
import hashlib
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rl_agents.experiments.fingerprint import fingerprint
from rl_agents.experiments.outcomes import Outcome
from rl_envs.files import write_file

RUNS, EARLIER, MANIFEST = "runs", "earlier", ".written.json"


def identity(outcomes: list[Outcome], *more: object) -> str:
    """A digest that differs if anything in the results could."""
    facts = [(o.key, o.agent, o.task.name, o.task.threshold, o.runs[0].seed, len(o.runs)) for o in outcomes]
    return fingerprint(facts, more)


class Folder:
    """The folder at `path`. `moved_to` is where `writing` put the files that were in the way, if there were any."""

    def __init__(self, path: Path) -> None:
        self.path, self.runs = path.expanduser(), path.expanduser() / RUNS
        self.written: list[str] = []
        self.moved_to: Path | None = None
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"--out must be a folder, and {path} is a file")

    @contextlib.contextmanager
    def writing(self, experiment: str) -> Iterator[Path]:
        """A place to write files, which enter the folder once all are whole.

        They replace only the same experiment's files, and only if nobody has changed those.
        """
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
            new = {path.name: _digest(path) for path in sorted(Path(name).iterdir())}
            earlier, old = self._manifest()
            for path in (self.path / file for file in sorted(new.keys() | old.keys())):
                if path.is_file() and earlier == experiment and _digest(path) == old.get(path.name):
                    continue
                if path.exists() and (path.name in new or path.is_file()):
                    path.rename(self._earlier_folder() / path.name)
            manifest = json.dumps({"experiment": experiment, "files": new})
            write_file(self.path / MANIFEST, manifest.encode(), any_kind=True)
            for file in new:
                write_file(self.path / file, Path(name, file).read_bytes())
            self.written = list(new)

    def _manifest(self) -> tuple[str | None, dict[str, str]]:
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            present = {path.name for path in self.path.iterdir()}
            return manifest["experiment"], {name: sha for name, sha in manifest["files"].items() if name in present}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None, {}

    def _earlier_folder(self) -> Path:
        if self.moved_to is None:
            places = (self.path / EARLIER / str(number) for number in itertools.count(1))
            self.moved_to = next(place for place in places if not place.exists())
            self.moved_to.mkdir(parents=True)
        return self.moved_to


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
