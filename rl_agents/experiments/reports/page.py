"""One HTML file that holds an experiment's tables, plots, settings, seeds and versions, and loads nothing else."""

import io
import os
import platform
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_agents.experiments.fingerprint import source_digest
from rl_agents.experiments.reports.tables import Section, TextTable, escaped, printable
from rl_envs.files import write_file
from rl_envs.notebook import image

if TYPE_CHECKING:
    from rl_agents.experiments.results import Results

PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2230; background: #fff; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem; }}
h1 {{ overflow-wrap: anywhere; }}
h2 {{ margin-top: 2.5rem; border-bottom: 1px solid #ccc; }}
h3 {{ margin: 1.8rem 0 .4rem; }}
p, li {{ margin: .4rem 0; max-width: 52rem; }}
small, figcaption {{ color: #565d6a; }}
figure {{ margin: 1rem 0; }}
.table {{ overflow-x: auto; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th {{ border-bottom: 2px solid #1c2230; }}
th, td {{ vertical-align: top; }}
td:first-child, td[style$=right] {{ white-space: nowrap; }}
tbody tr:nth-child(even) {{ background: #f4f4f1; }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""
METHOD = (
    "Every agent had the same seeds and the same budget in env steps. Lines and figures are means over runs. Bands "
    "and intervals are 95% percentile bootstrap intervals over runs, widened for the number of runs. Differences are "
    "paired by seed, and are not adjusted for how many comparisons are made. Returns are undiscounted."
)
MAX_SETTINGS_SHOWN = 50


def versions() -> dict[str, str]:
    """The versions of what the results depend on."""
    found = {"python": platform.python_version(), "platform": platform.platform(), "source": source_digest()[:12]}
    outside = [name for name in ("stable_baselines3", "torch") if name in sys.modules]
    for name in ("rl-classics", "gymnasium", "numpy", "numba", "scipy", *outside):
        found[name] = next((package.version for package in metadata.distributions(name=name)), "not installed")
    return found


def write(
    path: str | os.PathLike[str],
    title: str,
    results: "Results",
    conclusions: Sequence[Section],
    plot: Any,
    tables: Sequence[Section],
    episodes: dict[str, bytes],
    notes: Sequence[str] = (),
) -> Path:
    """Write the page, with its parts in the order of the arguments. The settings and seeds are those of `results`."""
    picture = io.BytesIO()
    plot.savefig(picture, format="png", dpi=130)
    parts = [*(each.html() for each in conclusions), image(picture.getvalue(), "Plots of the results")]
    parts += ["<h2>Results</h2>", *(table.html() for table in tables)]
    parts += ["<h2>Episodes</h2>"] * bool(episodes)
    parts += [
        f"<figure>{image(data, printable(caption), 'gif')}<figcaption>{escaped(caption)}</figcaption></figure>"
        for caption, data in episodes.items()
    ]
    parts += ["<h2>Settings</h2>", *(table.html() for table in _settings_tables(results))]
    parts += ["<h2>Notes</h2>", *(f"<p>{escaped(note)}</p>" for note in (*notes, METHOD))]
    return write_file(path, PAGE.format(title=escaped(title), body="\n".join(parts)).encode())


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _settings_tables(results: "Results") -> list[TextTable]:
    tables = []
    for env in results.envs:
        outcomes = results[env].outcomes
        task, seeds = outcomes[0].task, f"{results.seeds[0]} to {results.seeds[-1]}"
        scoring = {"horizon": task.horizon, "n_evals": len(task.points)}
        scoring |= {} if outcomes[0].exact else {"n_eval_episodes": task.n_eval_episodes}
        made = _listed(outcomes[0].task.settings) + " (in the first run; each has its own)" * task.envs.varies
        rows = [("env", made), ("steps", f"{task.points[-1]:,}"), ("seeds", seeds), ("scoring", _listed(scoring))]
        rows += [(outcome.agent, _listed(outcome.settings)) for outcome in outcomes[:MAX_SETTINGS_SHOWN]]
        tables.append(TextTable(env, ("of", "settings"), rows, n_names=2))
    return [*tables, TextTable("Versions", ("of", "version"), list(versions().items()), n_names=2)]
