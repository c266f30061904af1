"""Agents that fit all their steps at once, and so make the most of a small log."""

from typing import Annotated, Any

import numpy as np

from rl_agents import checks
from rl_agents.agents.prediction import PredictionAgent
from rl_agents.agents.settings import FIXED, Count, Fraction, Positive
from rl_agents.agents.value import ValueAgent
from rl_agents.approximators.base import Approximator
from rl_agents.approximators.features import FourierBasis, TileCoding
from rl_agents.approximators.vectors import Vector
from rl_agents.rules.fitted_q import FittedQRule
from rl_agents.rules.lstd import LSTDRule
from rl_agents.rules.regression import LeastSquares, MinibatchRegression, Regression
from rl_agents.spaces.observations import Observations

__all__ = ["LSTD", "FittedQ"]
SOLVES = {"learning_rate": "it solves a least-squares problem"}
USUAL_FEATURES = 1024
USUAL_TILES = 100  # in a tiling
MINIBATCH = 64


class LSTD(PredictionAgent):
    """Least-squares TD: after each step, the weights are where TD would settle on all the steps so far.

    A step takes time in proportion to the square of the number of features. Over a Box they are by default the Fourier
    basis of the highest order, up to 5, that has at most 1,024.

    :param lam: λ: 0 gives batch TD(0)'s answer, and 1 batch Monte Carlo's.
    :param regularization: ε, the pull of the weights toward where they started.
    """

    rule = LSTDRule
    centers_rewards = False
    lam: Fraction = 0.0
    regularization: Annotated[Positive, FIXED] = 1e-3

    def policy_defaults(self) -> dict[str, Any]:
        if self._policy != "LinearPolicy" or (observations := Observations(self.observation_space)).size:
            return super().policy_defaults()
        order = min(int(USUAL_FEATURES ** (1 / len(observations.low)) + 1e-9) - 1, 5)
        return super().policy_defaults() | {"features": FourierBasis(order) if order else "raw"}

    def unused_settings(self) -> dict[str, str]:
        return SOLVES

    def parts(self, v: Approximator) -> dict[str, Any]:
        self.require_linear("LSTD solves")
        checks.size("LSTD's matrix, with an entry for each two features,", len(v.weights) ** 2, checks.MAX_WEIGHTS)
        return {
            "traces": self.new_traces(v),
            "inverse": np.diag(np.full(len(v.weights), 1 / self.regularization)),
            "difference": v.new_vector(),
            "row": np.zeros(len(v.weights)),
        }


class FittedQ(ValueAgent):
    """Fitted Q-iteration: keeps its steps, and fits Q to r + γ max Q(s′, ·) on all of them, again and again.

    `learn_from` fits once, to all the logs so far. `learn` and `update` fit whenever the steps kept have doubled. A
    table or a linear function is fitted by least squares, and a network by Adam.

    :param n_iterations: the most iterations in a fit. None is 2,000 for a table, and otherwise 200.
    :param learning_starts: the fewest steps between the fits of `learn`.
    :param buffer_size: how many steps are kept. None is a million, or fewer if a state has over 100 numbers.
    """

    rule = FittedQRule
    centers_rewards = False
    n_iterations: Count | None = None
    learning_starts: Count = 1000
    buffer_size: Count | None = None

    def adaptive_defaults(self) -> dict[str, Any]:
        if self._policy != "LinearPolicy":
            return {"sparse_init": False, "activation_fn": "ReLU"}
        dimensions = len(
            Observations(self.observation_space).low
        )  # least squares fits noise in tiles that are seldom met
        return {"tiles": TileCoding(8, max(int(USUAL_TILES ** (1 / max(dimensions, 2))) - 1, 1))}

    def automatic_settings(self) -> dict[str, Any]:
        return super().automatic_settings() | {
            "learning_rate": 1e-3,
            "n_iterations": 2000 if self._representation.is_table else 200,
            "buffer_size": 10**8 // max(self._builder.forms.x.length or 1, 100),
        }

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | ({} if self._representation.is_network else SOLVES)

    def parts(self, q: Approximator) -> dict[str, Any]:
        if self._representation.is_network:
            regression: Regression = MinibatchRegression(rows=np.zeros(MINIBATCH, np.int64))
        else:
            scaled, squares = np.zeros((2, len(q.weights)))
            gradient = Vector(len(q.weights), np.float64)
            regression = LeastSquares(
                direction=self.new_approximator(), gradient=gradient, scaled=scaled, squares=squares
            )
        return {
            "replay_buffer": self.new_replay_buffer(self.buffer_size or 1),
            "targets": np.zeros(self.buffer_size or 1),
            "regression": regression,
            "clips": bool(self.adaptive) and not self._representation.is_table,
        }
