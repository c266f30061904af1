"""Chapter 9: prediction with features, on the 1,000-state walk."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from rl_agents import (
    FourierBasis,
    MCPrediction,
    PolynomialBasis,
    StateAggregation,
    TDPrediction,
    TileCoding,
    policy_evaluation,
)
from rl_agents.figures.training import snapshots
from rl_agents.figures.walks import early_errors
from rl_agents.plots.panels import curve, label, panels
from rl_agents.plots.style import GREY, SERIES
from rl_agents.wording import counted
from rl_envs.compiled import Array

WALK, STATES, EPISODES = "rl_envs/RandomWalk1000-v0", np.arange(1000), np.arange(0, 5001, 100)


def linear(agent: Any, features: Any, **settings: Any) -> Any:
    return partial(agent, "LinearPolicy", gamma=1.0, policy_kwargs={"features": features}, **settings)


def gradient_monte_carlo(features: Any, alpha: float) -> Any:
    return linear(MCPrediction, features, learning_rate=alpha, first_visit=False, measure_errors=False)


def state_distribution(env: Any) -> Array:
    """μ, the share of time in each state. Eqs. 9.2 and 9.3."""
    mdp = env.unwrapped.mdp
    arrivals, origins = np.zeros((1000, 1000)), STATES.repeat(np.diff(mdp.offsets))
    np.add.at(arrivals, (mdp.next_states, origins), mdp.probabilities * ~mdp.terminated)
    visits = np.linalg.solve(np.eye(1000) - arrivals, mdp.start)
    return visits / visits.sum()


def figure_9_1() -> Figure:
    """Gradient Monte Carlo with state aggregation on the 1,000-state walk."""
    figure, ax = panels("Figure 9.1: state aggregation on the 1,000-state walk (100,000 episodes)")
    env = gym.make(WALK)
    model = gradient_monte_carlo(StateAggregation(10), 2e-5)(env=env, seed=0).learn(total_episodes=100_000)
    curve(ax, model.value(STATES), "gradient Monte Carlo, α = 2 × 10⁻⁵")
    curve(ax, policy_evaluation(env).v, "true values")
    label(ax, "state", "value", "upper left", ylim=(-1, 1), xlim=(1, 1000))
    behind = ax.twinx()
    behind.fill_between(STATES + 1, state_distribution(env), color=GREY, alpha=0.35)
    behind.set(ylabel="state distribution μ (shaded)", ylim=(0, 0.014))
    behind.spines["top"].set_visible(False)
    return figure


def figure_9_2(runs: int = 100) -> Figure:
    """Semi-gradient TD with state aggregation on the 1,000-state walk.

    The book gives no settings for the left panel. Here α = 0.0002, for 100,000 episodes.
    """
    figure, (left, right) = panels("Figure 9.2: bootstrapping with state aggregation", 1, 2, (10, 4.6))
    env = gym.make(WALK)
    td = linear(TDPrediction, StateAggregation(10), learning_rate=2e-4, measure_errors=False)
    curve(left, td(env=env, seed=0).learn(total_episodes=100_000).value(STATES), "semi-gradient TD(0)")
    curve(left, policy_evaluation(env).v, "true values")
    label(left, "state", "value", title="10 groups", ylim=(-1, 1), xlim=(1, 1000))
    meter = linear(TDPrediction, StateAggregation(20))(env=env).live_rule.error_meter
    meter.spacing = 0  # with so many states, an agent's own meter would skip most episodes

    class MeasuredTD(TDPrediction):
        def parts(self, v: Any) -> dict[str, Any]:
            return super().parts(v) | {"error_meter": meter}

    agent = linear(MeasuredTD, StateAggregation(20), measure_errors=False)
    agents = {f"n = {2**k}": partial(agent, n_steps=2**k) for k in range(10)}
    early_errors(right, f"n-step TD with 20 groups ({counted(runs, 'run')})", runs, agents, WALK)
    return figure


def value_errors(ax: Any, runs: int, agents: dict[str, Any]) -> None:
    """Plot each agent's √VE against episodes. Eq. 9.1."""
    env = gym.make(WALK)
    mu, true_values = state_distribution(env), policy_evaluation(env).v
    for name, agent in agents.items():
        values = [snapshots(agent(env=env, seed=seed), EPISODES, lambda m: m.value(STATES)) for seed in range(runs)]
        ax.plot(EPISODES, np.sqrt((values - true_values) ** 2 @ mu).mean(axis=0), label=name)
    label(ax, "episodes", "√VE", "upper right", ylim=(0, 0.45))


def figure_9_5(runs: int = 5) -> Figure:
    """The Fourier basis and polynomials on the 1,000-state walk.

    The book averages 30 runs.
    """
    figure, ax = panels(f"Figure 9.5: gradient Monte Carlo with two bases ({counted(runs, 'run')})")
    ax.set_prop_cycle(color=np.repeat(SERIES[:2], 3), linestyle=["-", "--", ":"] * 2)
    bases = ("polynomial", PolynomialBasis, 1e-4), ("Fourier", FourierBasis, 5e-5)
    agents = {f"{name}, order {n}": gradient_monte_carlo(basis(n), a) for name, basis, a in bases for n in (5, 10, 20)}
    value_errors(ax, runs, agents)
    return figure


def figure_9_10(runs: int = 10) -> Figure:
    """One tiling and fifty on the 1,000-state walk.

    The book averages 30 runs.
    """
    figure, ax = panels(f"Figure 9.10: gradient Monte Carlo with tiles 200 states wide ({counted(runs, 'run')})")
    one, fifty = gradient_monte_carlo(StateAggregation(5), 1e-4), gradient_monte_carlo(TileCoding(50, 5), 1e-4 / 50)
    value_errors(ax, runs, {"state aggregation (one tiling)": one, "tile coding (50 tilings)": fifty})
    return figure
