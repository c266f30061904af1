"""What `diagnose` returns, and how it is printed."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rl_agents.experiments.reports.tables import TextTable, escaped, printable
from rl_agents.wording import counted
from rl_envs.notebook import as_text

WIDTH, STEPS_SHOWN, VALUE_WIDTH = 100, 10, 60


class Finding(NamedTuple):
    """One fault: its `kind`, what shows it, and what to change."""

    kind: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return (
            f"[{self.kind}]\n{_paragraphs(self.evidence, '  ')}\n{_paragraphs('What to change: ' + self.advice, '  ')}"
        )


class Step(NamedTuple):
    """What the agent saw, what it then did, and the reward for that."""

    observation: Any
    action: int
    reward: float


@dataclass(frozen=True, repr=False, kw_only=True)
class Diagnosis:
    """Returns are undiscounted, and expected over an episode.

    :param name: the env's id or class.
    :param horizon: the most steps in an episode, or None if there is no limit.
    :param optimal_return: the most that any policy can expect, or NaN if the env has no exact table.
    :param random_return: what uniformly random legal actions earn.
    :param findings: the faults found. A sound env has none.
    :param unchecked: the kinds of finding that could not be ruled out.
    :param best_episode: a typical episode of the best policy. It is empty if the env has no exact table.
    :param terminates: whether that episode ends by itself, and not at the time limit.
    :param action_names: a name for each action, if they have any.
    :param notes: how to read the returns.
    """

    name: str
    horizon: int | None
    optimal_return: float = math.nan
    random_return: float
    findings: list[Finding]
    unchecked: list[str] = field(default_factory=list)
    best_episode: list[Step] = field(default_factory=list)
    terminates: bool = False
    action_names: Sequence[str] | None = None
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        parts = ["\n".join(map(_paragraphs, self._facts())), *(table.text() for table in self._episode())]
        return "\n\n".join([*parts, self._count(), *map(str, self.findings), *map(_paragraphs, self._left_out())])

    def _repr_html_(self) -> str:
        def lines(*texts: str) -> str:
            return "<br>".join(escaped(line) for text in texts for line in text.split("\n"))

        title, *facts = self._facts()
        parts = [f"<h3>{lines(title)}</h3><p>{lines(*facts)}</p><p><b>{self._count()}</b></p>"]
        for kind, evidence, advice in self.findings:
            parts.append(f"<p><b>{lines(kind)}</b><br>{lines(evidence)}<br><i>What to change:</i> {lines(advice)}</p>")
        parts += [table.html() for table in self._episode()] + [f"<p>{lines(text)}</p>" for text in self._left_out()]
        return as_text("\n".join(parts))

    def _facts(self) -> list[str]:
        limit = "no time limit" if self.horizon is None else f"at most {counted(self.horizon, 'step')} an episode"
        returns = f"Optimal return: {number(self.optimal_return)}", f"Random return:  {number(self.random_return)}"
        return [printable(f"{self.name}, with {limit}"), *returns, *self.notes]

    def _count(self) -> str:
        return f"{counted(len(self.findings), 'finding')}:" if self.findings else "No findings."

    def _left_out(self) -> list[str]:
        return [f"These checks need a table, and were not made: {', '.join(self.unchecked)}."] * bool(self.unchecked)

    def _episode(self) -> list[TextTable]:
        steps, names = self.best_episode, self.action_names
        rows = [
            (str(count), shown(observation), action_name(action, names), number(reward))
            for count, (observation, action, reward) in enumerate(steps, 1)
        ]
        if len(rows) > 2 * STEPS_SHOWN:
            rows[STEPS_SHOWN : -STEPS_SHOWN // 2] = [("...", "", "", "")]
        total, end = sum(step.reward for step in steps), "ends" if self.terminates else "is cut short"
        title = f"A typical episode of the best policy earns {number(total)}. It {end} at step {len(steps):,}:"
        return [TextTable(title, ("step", "observation", "action", "reward"), rows, n_names=3)] * bool(steps)


def _paragraphs(text: str, indent: str = "") -> str:
    lines = map(printable, text.split("\n"))
    return "\n".join(
        textwrap.fill(line, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
        for line in lines
    )


def number(value: float) -> str:
    """A number to four significant digits, or more where it is large."""
    if math.isnan(value):
        return "unknown"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{0 if abs(value) < 1e-12 else value:.4g}"


def action_name(action: int, names: Sequence[str] | None) -> str:
    return names[action] if names and 0 <= action < len(names) else str(action)


def shown(value: Any) -> str:
    """An observation or an attribute, briefly and on one line."""

    def text(part: Any) -> str:
        part = part.tolist() if isinstance(part, np.ndarray | np.generic) else part
        if isinstance(part, Mapping):
            return "{" + ", ".join(f"{key}: {text(item)}" for key, item in part.items()) + "}"
        if isinstance(part, list | tuple):
            return ("[{}]" if isinstance(part, list) else "({})").format(", ".join(map(text, part)))
        return f"{part:.6g}" if isinstance(part, float) else repr(part)

    return textwrap.shorten(text(value), VALUE_WIDTH, placeholder=" ...")
