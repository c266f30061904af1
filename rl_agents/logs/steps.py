"""Checking a log's rows, and working out where its episodes end."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rl_agents import checks
from rl_agents.approximators.linear import Table
from rl_agents.experience import States
from rl_agents.logs.cells import Log
from rl_agents.loops.learner import Learner
from rl_agents.spaces.growing import MetObservations
from rl_agents.spaces.readers import IndexReader
from rl_envs.compiled import Array

CHOOSE_ENDING = (
    'pass ending="terminated" if nothing follows there, or ending="truncated" if it is a time limit, or the rows are '
    "in no order"
)


class Steps:
    """A log's steps, all of which could have happened. Making them changes nothing in the agent.

    `seen` has the observations in the order in which an env would have given them. Step i leads to `seen[arrival[i]]`
    from the one before that, which is also where step i - 1 led unless step i is `fresh`.
    """

    def __init__(self, log: Log, learner: Learner, ending: str | None) -> None:
        self.log, self.fields, self.learner, self.reader = log, log.fields, learner, learner.states
        self.observations, self.n = learner.states.observations, len(log.fields["reward"])
        self.rewards = self.fields["reward"][:, 0].astype(float)
        self._refuse(~np.isfinite(self.rewards), lambda i: f"the reward {self.rewards[i]} is not a finite number")
        self.actions = self._actions("action", np.ones(self.n, bool))
        self._require_inside("observation", np.ones(self.n, bool))
        self.terminated, self.truncated = self._flags("terminated"), self._flags("truncated")
        if "terminated" not in self.fields:
            self.terminated = self._flags("done") & ~self.truncated
        elif "truncated" not in self.fields:
            self.truncated = self._flags("done") & ~self.terminated
        self.goes_on = self._find_endings(checks.one_of("ending", ending, (None, "terminated", "truncated")))
        """Whether the next row is the next step of the same episode."""
        self._require_inside("next_observation", ~self.terminated)
        before, after = self.fields["observation"], self.fields["next_observation"]
        self.fresh = np.append(True, ~self.goes_on[:-1] | (before[1:] != after[:-1]).any(axis=1))
        self.arrival = np.cumsum(1 + self.fresh) - 1
        self.seen = np.empty((self.arrival[-1] + 1, before.shape[1]), np.result_type(before, after))
        self.seen[self.arrival], self.seen[self.arrival - 1] = after, before
        self.live = np.ones(len(self.seen), bool)
        """Which of `seen` are not terminal."""
        self.live[self.arrival[self.terminated]] = False
        self.states = States(self.reader.forms, len(self.seen))
        self.next_actions = self._next_actions()
        self.masks = self._masks()
        self._read_policies()
        self.keys: list[bytes] = []
        """For a growing table, those of the live observations."""
        self._read_observations()

    def _refuse(self, bad: Array, message: Callable[[int], str]) -> None:
        if bad.any():
            raise ValueError(f"in {self.log.where(i := int(bad.argmax()))}: {message(i)}")

    def _shown(self, field: str, i: int) -> Any:
        return np.squeeze(self.fields[field][i]).tolist()

    def _batch(self, numbers: Array) -> Any:
        return self.observations.typed(self.observations.from_numbers(numbers))

    def _inside(self, numbers: Array) -> Array:
        exact = numbers.dtype.kind != "f" or any(self.observations.continuous) or (abs(numbers) < 2**53).all(axis=1)
        return self.observations.contains(self.observations.from_numbers(numbers)) & exact

    def _require_inside(self, field: str, rows: Array) -> None:
        space, hint = self.observations.space, ", and the episode has not terminated" * field.startswith("next")
        bad = rows & ~self._inside(self.fields[field])
        self._refuse(bad, lambda i: f"the {field} {self._shown(field, i)} is outside {space}{hint}")

    def _actions(self, field: str, rows: Array) -> Array:
        actions, numbers = self.reader.actions, self.fields[field]
        bad = rows & ~actions.contains(numbers)
        self._refuse(bad, lambda i: f"the {field} {self._shown(field, i)} is outside {actions.space}")
        return actions.from_numbers(numbers[rows])

    def _flags(self, field: str) -> Array:
        flags = self.fields[field][:, 0] if field in self.fields else np.zeros(self.n, bool)
        hint = "; if that column is something else, name the columns with columns="
        self._refuse((flags != 0) & (flags != 1), lambda i: f"{field} must be true or false, not {flags[i]}{hint}")
        return flags.astype(bool)

    def _find_endings(self, ending: str | None) -> Array:
        """Mark the last step of each episode that has no flag. Return which steps are followed by the next row."""
        starts, reached = self.fields["observation"][1:], self.fields["next_observation"][:-1]
        is_rounded = any(self.observations.continuous)
        follows = np.append((np.isclose(starts, reached, atol=1e-7) if is_rounded else starts == reached).all(1), False)
        unmarked, is_last = ~(self.terminated | self.truncated), np.arange(self.n) == self.n - 1
        if (labels := self.fields.get("episode")) is not None:
            is_last[:-1] = labels[1:] != labels[:-1]
            self._require_together(labels, is_last, unmarked)
        stops, rule = unmarked & (is_last | ~follows), self.learner.rule
        if ending == "terminated":
            self.terminated |= stops
        elif ending == "truncated":
            self.truncated |= stops
        elif not self.fields.keys() & {"terminated", "done"}:
            self._infer_terminations(stops, must_know=stops if labels is not None else stops & ~is_last)
            self.truncated |= stops & ~self.terminated
        else:
            self.truncated |= stops & is_last
            if rule.links_steps() or "next_action" in rule.fields:
                message = "the next row does not follow this one, which is not marked as an ending: "
                self._refuse(stops & ~is_last, lambda i: message + CHOOSE_ENDING)
        return unmarked & ~stops

    def _require_together(self, labels: Array, is_last: Array, unmarked: Array) -> None:
        places = np.flatnonzero(is_last)
        latest = dict(zip(labels[places].tolist(), places.tolist(), strict=True))
        broken = is_last & unmarked
        broken[list(latest.values())] = False
        self._refuse(broken, lambda i: f"episode {labels[i]} goes on further down: sort the rows by episode")

    def _infer_terminations(self, stops: Array, must_know: Array) -> None:
        """With no ending column, an episode has terminated if it stops where nothing more can be earned.

        A table shows that: no row starts from that observation, and its values there are still 0.
        """
        learner, after, table = self.learner, self.fields["next_observation"], self.learner.estimate
        first = learner.interactions[0]
        if not (learner.rule.gamma > 0 and first.bootstrap_truncated):
            return  # the two endings are learned alike
        if isinstance(table, Table) and isinstance(self.reader.reader, IndexReader):
            starts = set(self.observations.keys(self._batch(self.fields["observation"])))
            last = self._batch(after[inside := stops & self._inside(after)])
            values = table.weights.reshape(-1, table.n_outputs)[self.observations.indices(last, True)]
            zero = getattr(getattr(first.statistics, "centering", None), "level", 0.0)
            is_start = np.array([key in starts for key in self.observations.keys(last)], bool)
            self.terminated[inside] = np.isclose(values, zero).all(axis=1) & ~is_start
        self._refuse(
            must_know & ~self.terminated,
            lambda i: (
                f"an episode stops at {self._shown('next_observation', i)}, and no column says whether it terminated: "
                + CHOOSE_ENDING
            ),
        )

    def _next_actions(self) -> Array:
        """For a rule such as Sarsa's. It chooses its own where this is -1."""
        next_actions = np.full(self.n, -1)
        if "next_action" in self.learner.rule.fields:
            next_actions[self.goes_on] = self.actions[1:][self.goes_on[:-1]]
            if "next_action" in self.fields:
                given = ~(self.terminated | np.isnan(self.fields["next_action"]).any(axis=1))
                next_actions[given] = self._actions("next_action", given)
        return next_actions

    def _masks(self) -> Array | None:
        """The mask of each of `seen`: the log's, or else the one that the agent knows."""
        reader, unknown, fields = self.reader, self.live.copy(), self.fields
        masks = np.ones((len(self.seen), reader.actions.n_outputs if reader.masks else 0), bool)
        for field, rows, places in (
            ("next_action_masks", ~self.terminated, self.arrival),
            ("action_masks", np.ones(self.n, bool), self.arrival - 1),
        ):
            if (
                field in fields
                and rows.any()
                and (given := reader.mask_for(None, fields[field][rows], rows.sum())) is not None
            ):
                masks[places[rows]], unknown[places[rows]] = given, False
        if reader.masks is None:
            return None
        try:
            if unknown.any():
                masks[unknown] = reader.masks.recall(self._batch(self.seen[unknown]), unknown.sum())
        except ValueError:
            raise ValueError("this agent uses masks, so the log needs action_masks and next_action_masks") from None
        illegal = ~reader.masks.allow(masks[self.arrival - 1], self.actions)
        self._refuse(illegal, lambda i: f"the action taken at {self._shown('observation', i)} is not legal there")
        if (chosen := self.next_actions >= 0).any():
            illegal[chosen] = ~reader.masks.allow(masks[self.arrival[chosen]], self.next_actions[chosen])
            self._refuse(illegal, lambda i: "the next action is not legal")
        if reader.policies is None:
            self.states.masks.data[:] = masks
        return masks

    def _read_policies(self) -> None:
        if (policies := self.reader.policies) is None:
            return
        chances, masks, live = self.states.policies.data, self.masks, self.live
        chances[:] = 1 / policies.n
        chances[live] = policies.many(self._batch(self.seen[live]), live.sum(), None if masks is None else masks[live])
        if policies.chosen is not None:
            self.actions = np.zeros(self.n, np.int64)  # they never reach the rule
        for i in np.flatnonzero(chances[self.arrival - 1, self.actions] == 0).tolist():
            [observation] = self.observations.unstack(self._batch(self.fields["observation"][i : i + 1]))
            try:
                policies.require_possible(
                    observation, None if masks is None else masks[self.arrival[i] - 1], self.actions[i]
                )
            except ValueError as error:
                raise ValueError(f"in {self.log.where(i)}: {error}") from None

    def _read_observations(self) -> None:
        if isinstance(self.observations, MetObservations):
            self.keys = self.observations.keys(self._batch(self.seen[self.live]))
            return
        inside, xs = self._inside(self.seen), self.states.xs.data
        with np.errstate(over="ignore"):
            xs[inside] = self.reader.reader.many(self._batch(self.seen[inside]))
        if xs.dtype.kind == "f":
            overflows = ~np.isfinite(xs).all(axis=1)
            self._refuse(overflows[self.arrival] | overflows[self.arrival - 1], lambda i: "an observation is too large")

    def introduce(self, make_room: Callable[[int], Learner]) -> Learner:
        """The agent's learner, once it has rows for these observations and knows their masks."""
        learner = make_room(len(set(self.keys).difference(getattr(self.observations, "rows", ()))))
        if isinstance(observations := learner.states.observations, MetObservations):
            self.states.xs.data[self.live] = [observations.add(key) for key in self.keys]
        if learner.states.masks is not None and self.masks is not None:
            learner.states.masks.remember_all(self._batch(self.seen[self.live]), self.masks[self.live])
        return learner
