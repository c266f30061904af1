"""Measure each row beside its peers and print a Markdown table.

    python benchmarks/run.py          # every row
    python benchmarks/run.py 1 2 14   # some rows

Each row runs in a process of its own, on one core unless it says otherwise.
"""

import importlib
import os
import re
import sys
from pathlib import Path

from measure import python

HERE = Path(__file__).parent
ALL_CORES = {3}


def figure(value):
    for size, suffix in ((1e6, "M"), (1e3, "k"), (0, "")):
        if value >= size:
            return f"{value / (size or 1):.3g}{suffix}"


def print_row(row, module):
    for result in getattr(importlib.import_module(module), f"row_{row}")():
        floor, goal = ("" if target is None else f"{target:.3g}×" for target in (result.floor, result.goal))
        ours, peer = f"{figure(result.ours)} {result.unit}", f"{result.peer_name}: {figure(result.peer)}"
        floor += ", missed" if result.ratio < (result.floor or 0) else ""
        print(f"| {row} | {result.case} | {ours} | {peer} | **{result.ratio:.2f}×** | {floor} | {goal} |")


def main(wanted):
    sources = {path.stem: path.read_text(encoding="utf-8") for path in HERE.glob("*.py")}
    rows = [(int(row), name) for name, text in sources.items() for row in re.findall(r"^def row_(\d+)", text, re.M)]
    # The first would pin the peers to old kernels. The second would have a clone compiled anew in every process.
    unset = "OPENBLAS_", "PYTHONDONTWRITEBYTECODE"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    print("| Row | Work | Ours | Peer | Ratio | Floor | Goal |\n|---|---|---|---|---|---|---|")
    for row, module in sorted(pair for pair in rows if not wanted or pair[0] in wanted):
        pin = row not in ALL_CORES and hasattr(os, "sched_setaffinity")
        one_core = (lambda: os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})) if pin else None
        code = f"import run; run.print_row({row}, {module!r})"
        print(python("-c", code, cwd=HERE, env=environment, preexec_fn=one_core), end="", flush=True)


if __name__ == "__main__":
    main([int(row) for row in sys.argv[1:]])
