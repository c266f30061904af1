"""Chapter 11: off-policy learning on Baird's star."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rl_agents import EmphaticTD, GradientTD, TDPrediction
from rl_agents.figures.training import snapshots, unlimited
from rl_agents.plots.panels import label, panels
from rl_agents.plots.style import INK, SERIES
from rl_envs.compiled import Array
from rl_envs.problems import Baird

GAMMA, SOLID, LOWER, STEPS = 0.99, 1, 6, 1000


def on_star(agent: Any, seed: int = 0, **rates: float) -> Any:
    policies = {"target_policy": Baird.target_policy, "behavior_policy": Baird.behavior_policy}
    env, features = unlimited("rl_envs/Baird-v0"), {"features": Baird.features}
    model = agent("LinearPolicy", env, gamma=GAMMA, policy_kwargs=features, seed=seed, **policies, **rates)
    model.live_rule.v.weights[:] = Baird.initial_weights
    return model


def sampled(model: Any) -> Array:
    """The weights at the start and after each step."""
    return snapshots(model, range(STEPS + 1), lambda model: model.live_rule.v.weights, "timesteps")


def expected(model: Any, emphases: Array | None = None) -> Array:
    """The weights at the start and after each sweep, which adds the mean of the changes that the agent could make.

    Only the solid action changes anything, and each of the 7 states is left by it in one step out of 49.
    """
    rule = model.live_rule
    arrays = [rule.v.weights] + ([rule.u.weights] if isinstance(model, GradientTD) else [])
    history = [np.array(arrays)]
    for sweep in range(STEPS):
        change = 0.0
        for state in range(7):
            for array, values in zip(arrays, history[-1], strict=True):
                array[:] = values
            if emphases is not None:
                rule.follow_on = emphases[sweep] if state == LOWER else 1.0
            model.update(state, SOLID, 0.0, LOWER, truncated=True)
            change += (arrays - history[-1]) / 49
        history.append(history[-1] + change)
    return np.array(history)[:, 0]


def show_weights(ax: Any, weights: Array, title: str, unit: str, errors: bool = True) -> None:
    ax.plot(weights[:, :6], color=SERIES[0], linewidth=1, label=["w₁ to w₆"] + ["_"] * 5)
    ax.plot(weights[:, 6], color=SERIES[1], label="w₇")
    ax.plot(weights[:, 7], color=SERIES[2], label="w₈")
    if errors:  # every true value is 0, and the features can represent any Bellman error
        values = weights @ Baird.features.T
        for name, error, dashes in ("√VE", values, "--"), ("√PBE", GAMMA * values[:, [LOWER]] - values, ":"):
            ax.plot(np.sqrt(np.mean(error**2, axis=1)), dashes, color=INK, linewidth=1.2, label=name)
    label(ax, unit, "", None, title=title)
    ax.legend(ncols=5, fontsize="small", columnspacing=1, loc="upper right" if errors else "upper left")


def figure_11_2() -> Figure:
    """Divergence on Baird's star."""
    figure, (left, right) = panels("Figure 11.2: the weights diverge on Baird's star (α = 0.01)", 1, 2, (10, 4))
    show_weights(left, sampled(on_star(TDPrediction, learning_rate=0.01)), "semi-gradient off-policy TD", "step", False)
    show_weights(right, expected(on_star(TDPrediction, learning_rate=0.01)), "semi-gradient DP", "sweep", False)
    return figure


def figure_11_5() -> Figure:
    """TD with gradient correction on Baird's star."""
    figure, (left, right) = panels("Figure 11.5: TDC on Baird's star (α = 0.005, β = 0.05)", 1, 2, (10, 4))
    rates: dict[str, Any] = {"learning_rate": 0.005, "correction_learning_rate": 0.05}
    show_weights(left, sampled(on_star(GradientTD, **rates)), "one run", "step")
    show_weights(right, expected(on_star(GradientTD, **rates)), "expected updates", "sweep")
    return figure


def figure_11_6() -> Figure:
    """Expected emphatic TD on Baird's star.

    The book does not say how it found the lower state's expected emphasis. The true one, which rises from 1 toward 694,
    is on the right. Holding it at 100, on the left, gives the book's plot.
    """
    figure, axes = panels("Figure 11.6: expected emphatic TD on Baird's star (α = 0.03)", 1, 2, (10, 4.4))
    rising = 694 - 693 * GAMMA ** np.arange(STEPS)  # m ← 1 + γ (6 + m)
    for ax, title, emphases in zip(
        axes, ("emphasis 100", "the true emphasis"), (np.full(STEPS, 100.0), rising), strict=True
    ):
        show_weights(ax, expected(on_star(EmphaticTD, learning_rate=0.03), emphases), title, "sweep")
    return figure
