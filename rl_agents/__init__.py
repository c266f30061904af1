"""Classic reinforcement learning behind the interface of Stable-Baselines3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rl_envs.garbage import no_garbage_collection

with no_garbage_collection(lasting=True):
    from rl_agents.agents import FAMILIES
    from rl_agents.agents.base import Agent
    from rl_agents.approximators.features import (
        FourierBasis,
        PolynomialBasis,
        RadialBasis,
        StateAggregation,
        TileCoding,
    )
    from rl_agents.callbacks import Every
    from rl_agents.experience import Episode, State, Transition
    from rl_agents.loops.learner import DivergenceError
    from rl_agents.rules.base import ValueRule
    from rl_agents.rules.policy_gradient import PolicyRule
    from rl_agents.rules.prediction import PredictionRule
    from rl_agents.rules.replay import ReplayBuffer
    from rl_agents.saving.archive import SavedFileError
    from rl_agents.schedules import EpisodeSchedule, LinearSchedule, StepSchedule, VisitSchedule
    from rl_envs.compiled import Scratch

if TYPE_CHECKING:
    from rl_agents.agents.bandits import UCB, EpsilonGreedy, GradientBandit, LinUCB, ThompsonSampling
    from rl_agents.agents.batch import LSTD, FittedQ
    from rl_agents.agents.deep import A2C, DQN, PPO
    from rl_agents.agents.model_based import PosteriorSampling, PrioritizedSweeping
    from rl_agents.agents.off_policy import EmphaticTD, GradientTD, TreeBackup
    from rl_agents.agents.policy import REINFORCE, ActorCritic, PolicyGradientAgent
    from rl_agents.agents.prediction import MCPrediction, PredictionAgent, TDLambda, TDPrediction
    from rl_agents.agents.registry import AGENTS, load
    from rl_agents.agents.value import (
        DoubleQLearning,
        DynaQ,
        ExpectedSarsa,
        MonteCarlo,
        QLambda,
        QLearning,
        Sarsa,
        SarsaLambda,
        ValueAgent,
    )
    from rl_agents.diagnosis import diagnose
    from rl_agents.experiments import compare, replicate, sweep, testbed
    from rl_agents.planning import Solution, exact_return, policy_evaluation, policy_iteration, solve, value_iteration
    from rl_agents.plots.states import plot_policy, plot_values
    from rl_agents.viewer import play, record, watch

__all__ = [
    "A2C",
    "AGENTS",
    "ActorCritic",
    "Agent",
    "DQN",
    "DivergenceError",
    "DoubleQLearning",
    "DynaQ",
    "EmphaticTD",
    "Episode",
    "EpisodeSchedule",
    "EpsilonGreedy",
    "Every",
    "ExpectedSarsa",
    "FittedQ",
    "FourierBasis",
    "GradientBandit",
    "GradientTD",
    "LSTD",
    "LinUCB",
    "LinearSchedule",
    "MCPrediction",
    "MonteCarlo",
    "PPO",
    "PolicyGradientAgent",
    "PolicyRule",
    "PolynomialBasis",
    "PosteriorSampling",
    "PredictionAgent",
    "PredictionRule",
    "PrioritizedSweeping",
    "QLambda",
    "QLearning",
    "REINFORCE",
    "RadialBasis",
    "ReplayBuffer",
    "Sarsa",
    "SarsaLambda",
    "SavedFileError",
    "Scratch",
    "Solution",
    "State",
    "StateAggregation",
    "StepSchedule",
    "TDLambda",
    "TDPrediction",
    "ThompsonSampling",
    "TileCoding",
    "Transition",
    "TreeBackup",
    "UCB",
    "ValueAgent",
    "ValueRule",
    "VisitSchedule",
    "compare",
    "diagnose",
    "exact_return",
    "load",
    "play",
    "plot_policy",
    "plot_values",
    "policy_evaluation",
    "policy_iteration",
    "record",
    "replicate",
    "solve",
    "sweep",
    "testbed",
    "value_iteration",
    "watch",
]
_ON_FIRST_USE = {
    "agents.registry": ("AGENTS", "load"),
    "diagnosis": ("diagnose",),
    "experiments": ("compare", "replicate", "sweep", "testbed"),
    "planning": ("Solution", "exact_return", "policy_evaluation", "policy_iteration", "solve", "value_iteration"),
    "plots.states": ("plot_policy", "plot_values"),
    "viewer": ("play", "record", "watch"),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(f"rl_agents.{module}"), name)
    for family in FAMILIES if name in __all__ else ():
        if name in (agents := import_module(f"rl_agents.agents.{family}")).__all__:
            return getattr(agents, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
