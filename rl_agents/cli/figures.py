"""The command `figure`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from rl_agents import checks, figures
from rl_agents.cli.options import count
from rl_envs.files import check_writable

FORMATS = {"png": "a PNG picture", "svg": "an SVG picture", "pdf": "a PDF"}
SLOWEST = ("figure-6.3", "figure-2.6")  # started first, so that the cores finish together


def figure(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME...", help="Such as 2.2 or example-6.6, or all. With none, they are listed."),
    ] = None,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to write to.")] = Path("figures"),
    runs: Annotated[
        int | None, typer.Option("--runs", parser=count, metavar="N", help="Runs to average, instead of the usual.")
    ] = None,
    kind: Annotated[str, typer.Option("--format", metavar="|".join(FORMATS), help="The files' format.")] = "png",
    dpi: Annotated[int, typer.Option("--dpi", min=20, max=1200, help="Pixels to the inch.")] = 120,
    jobs: Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Processes. By default, one a core.")] = None,
) -> None:
    """Redraw figures of Sutton and Barto's Reinforcement Learning, second edition."""
    import joblib

    if not names:
        for name in figures.NAMES:
            print(f"{name.removeprefix('figure-'):12} {figures.description(name)[0]}")
        return
    wanted = dict.fromkeys(figures.full_name(name) for name in names if name.lower() != "all")
    wanted = dict.fromkeys(figures.NAMES) if "all" in map(str.lower, names) else wanted
    if runs is not None and not any(map(figures.averages_runs, wanted)):
        raise ValueError("--runs has no effect, since none of those figures averages runs")
    kind = checks.one_of("--format", kind.lower(), FORMATS)
    paths = [out.expanduser() / f"{name}.{kind}" for name in sorted(wanted, key=lambda name: name not in SLOWEST)]
    for path in paths:
        check_writable(path, FORMATS[kind])
    workers = joblib.Parallel(min(jobs or joblib.cpu_count(), len(paths)), return_as="generator_unordered")
    for path, seconds in workers(joblib.delayed(_write)(path, runs, dpi) for path in paths):
        print(f"{path} ({seconds:.1f} s)", flush=True)


def _write(path: Path, runs: int | None, dpi: int) -> tuple[Path, float]:
    from rl_agents.plots.style import saved

    started = time.perf_counter()
    saved(figures.draw(path.stem, runs if figures.averages_runs(path.stem) else None), path, dpi)
    return path, time.perf_counter() - started
