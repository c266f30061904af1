"""Measure each row beside its peers and print a Markdown table.

    python benchmarks/run.py          # every row
    python benchmarks/run.py 1 2 14   # some rows

Each row runs in a process of its own, on one core unless it says otherwise.
"""

import importlib
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from measure import KEPT_SHARE, python

HERE = Path(__file__).parent
ALL_CORES = {3}
RELEASE = "67f4faa"
BESIDE_RELEASE = {10, 11, 12, 13, 16}  # its own benchmarks of these rows are run too, and set their floors


def figure(value):
    for size, suffix in ((1e6, "M"), (1e3, "k"), (0, "")):
        if value >= size:
            return f"{value / (size or 1):.3g}{suffix}"


def print_row(row, module, released=""):
    """`released` is what the last release printed for this row, if that decides the floors."""
    earlier = {case: float(ratio) for case, ratio in re.findall(r"^\| \d+ \| (.+?) \|.*\*\*(.+)×\*\*", released, re.M)}
    for result in getattr(importlib.import_module(module), f"row_{row}")():
        if result.case in earlier:
            result = result._replace(floor=KEPT_SHARE * earlier[result.case])
        floor, goal = ("" if target is None else f"{target:.3g}×" for target in (result.floor, result.goal))
        ours, peer = f"{figure(result.ours)} {result.unit}", f"{result.peer_name}: {figure(result.peer)}"
        floor += ", missed" if result.ratio < (result.floor or 0) else ""
        print(f"| {row} | {result.case} | {ours} | {peer} | **{result.ratio:.2f}×** | {floor} | {goal} |")


def measured(folder, variables, row, *arguments):
    """What `print_row` prints in a new process, by the benchmarks in `folder`."""
    pin = row not in ALL_CORES and hasattr(os, "sched_setaffinity")
    one_core = (lambda: os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})) if pin else None
    return python("-c", f"import run; run.print_row{(row, *arguments)}", cwd=folder, env=variables, preexec_fn=one_core)


def main(wanted, release):
    """`release` is an empty folder, for the last release's source."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=HERE.parent, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(release, filter="data")
    sources = {path.stem: path.read_text(encoding="utf-8") for path in HERE.glob("*.py")}
    rows = [(int(row), name) for name, text in sources.items() for row in re.findall(r"^def row_(\d+)", text, re.M)]
    # The first would pin the peers to old kernels. The second would have a clone compiled anew in every process.
    unset = "OPENBLAS_", "PYTHONDONTWRITEBYTECODE"
    variables = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    print("| Row | Work | Ours | Peer | Ratio | Floor | Goal |\n|---|---|---|---|---|---|---|")
    for row, module in sorted(pair for pair in rows if not wanted or pair[0] in wanted):
        released = ""
        if row in BESIDE_RELEASE:
            released = measured(Path(release, HERE.name), variables | {"PYTHONPATH": release}, row, module)
        print(measured(HERE, variables | {"RELEASE_FOLDER": release}, row, module, released), end="", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=HERE) as folder:  # on the same disk, since row 16 writes files
        main([int(row) for row in sys.argv[1:]], folder)
