"""Playing the real env, with real draws, beside its table."""

import math
from typing import Any

import numpy as np

from rl_envs.copying import copy_env
from rl_envs.tabulation.env import Findings
from rl_envs.tabulation.sandbox import sandbox
from rl_envs.tabulation.signals import TabulationError
from rl_envs.tabulation.snapshots import Freezer

STEPS, MAX_WORK = 2000, 200_000
MAX_EPISODE_STEPS = 1000
FALSE_ALARMS = 1e-9

Belief = dict[int, float]
"""The chance of each state, given all that has been seen in the episode."""


class Replay:
    """Refuses a table that does not allow what the env does, or by which the env is too lucky or unlucky."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self.mdp, self.freeze = findings, findings.mdp, Freezer({}).observation
        self.looks = [self.freeze(observation) for observation in findings.observations]
        self.work, self.excess, self.variance = 0, 0.0, 0.0
        self.starts = self._grouped([(self.mdp.start[s], s, 0.0, False, 0.0) for s in self.mdp.start_states.tolist()])

    def run(self, original: Any) -> None:
        env, random, steps = copy_env(original), np.random.default_rng(0), 0
        allowed = [each for each in (self.mdp.legal, self.findings.info_masks) if each is not None][:1]
        with sandbox(env, branching=False):
            while steps < STEPS and self.work < MAX_WORK:
                belief = self._update(self.starts, env.reset()[0], 0.0, False, "reset()")
                for step in range(1, MAX_EPISODE_STEPS):
                    legal = (
                        np.flatnonzero(allowed[0][list(belief)].all(axis=0)) if allowed else range(self.mdp.n_actions)
                    )
                    if not len(legal) or self.work > MAX_WORK:
                        break
                    action, steps = int(legal[int(random.random() * len(legal))]), steps + 1
                    observation, reward, terminated, truncated, _ = env.step(action)
                    if step == self.findings.limit and self.findings.cut.any():
                        break  # there is no telling why it was truncated
                    ends = bool(terminated or (truncated and step != self.findings.limit))
                    what = f"step({action}), the episode's step {step},"
                    belief = self._update(self._outcomes(belief, action), observation, reward, ends, what)
                    if terminated or truncated or step == self.findings.limit:
                        break
                self.work += 1
        bound = math.log(2 / FALSE_ALARMS)  # by Freedman's inequality
        if self.excess**2 > 2 * bound * (1 + self.variance + abs(self.excess) / 3):
            raise TabulationError(
                "the real env's outcomes do not have the chances that were found, so a draw is unseen"
            )

    def _outcomes(self, belief: Belief, action: int) -> dict[Any, Belief]:
        offsets, _, states, rewards, ends, stds = self.mdp.views
        chances, found = self.mdp.probabilities.data, []
        for state, chance in belief.items():
            pair = state * self.mdp.n_actions + action
            for i in range(offsets[pair], offsets[pair + 1]):
                found.append((chance * chances[i], states[i], rewards[i], ends[i], stds[i] if stds else 0.0))
        self.work += len(found)
        return self._grouped(found)

    def _grouped(self, outcomes: list[Any]) -> dict[Any, Belief]:
        """The outcomes by what an agent sees of them. A noisy reward is not looked at."""
        groups: dict[Any, Belief] = {}
        for chance, state, reward, ends, _ in outcomes:
            look = state if self.findings.is_indexed else self.looks[self.findings.sight[state]]
            group = groups.setdefault((look, ends, None if self.findings.is_noisy else reward), {})
            group[state] = group.get(state, 0.0) + chance
        return groups

    def _update(self, groups: dict[Any, Belief], observation: Any, reward: Any, ends: bool, what: str) -> Belief:
        reward = np.asarray(reward, float).item()
        belief = groups.get((self.freeze(observation), ends, None if self.findings.is_noisy else reward))
        if belief is None:
            raise TabulationError(
                f"in the real env, {what} gave the observation {observation}, the reward {reward} and "
                f"{'an' if ends else 'no'} ending, which the search had not found; some draw or state cannot be seen"
            )
        chance, chances = sum(belief.values()), [sum(group.values()) for group in groups.values()]
        expected = sum(each**2 for each in chances)
        self.excess += chance - expected
        self.variance += sum(each**3 for each in chances) - expected**2
        return {state: each / chance for state, each in belief.items()}
