"""Exact answers from a model of the env: optimal values, the values of a policy, and expected returns."""

from rl_agents.planning.chain import PrecisionError
from rl_agents.planning.evaluation import policy_evaluation, policy_evaluation_steps
from rl_agents.planning.goals import NoGoalWarning
from rl_agents.planning.graph import reachable
from rl_agents.planning.iteration import policy_iteration, policy_iteration_steps
from rl_agents.planning.model import Model, NoModelError, model_of
from rl_agents.planning.policies import policy_table
from rl_agents.planning.problem import UnboundedError
from rl_agents.planning.scoring import ExactScorer, Score, exact_gain, exact_return
from rl_agents.planning.solution import Solution
from rl_agents.planning.solver import solve
from rl_agents.planning.sweeps import value_iteration, value_iteration_steps, value_sweeps

__all__ = [
    "ExactScorer",
    "Model",
    "NoGoalWarning",
    "NoModelError",
    "PrecisionError",
    "Score",
    "Solution",
    "UnboundedError",
    "exact_gain",
    "exact_return",
    "model_of",
    "policy_evaluation",
    "policy_evaluation_steps",
    "policy_iteration",
    "policy_iteration_steps",
    "policy_table",
    "reachable",
    "solve",
    "value_iteration",
    "value_iteration_steps",
    "value_sweeps",
]
