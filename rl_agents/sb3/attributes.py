"""Attributes that SB3 scripts and callbacks use or override, though they are outside SB3's documented methods."""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any, Self

from rl_agents.sb3.weights import in_our_terms
from rl_agents.schedules.functions import ScheduleFunction
from rl_agents.schedules.kinds import Clock, Schedule, as_schedule

NEVER_CALLED = (
    *("train", "collect_rollouts", "_setup_model", "_setup_learn", "_setup_lr_schedule", "_update_learning_rate"),
    *("_update_current_progress_remaining", "_update_info_buffer", "_on_step", "_sample_action", "_store_transition"),
    *("_dump_logs", "_init_callback", "_wrap_env", "_get_policy_from_name", "policy_aliases", "_create_aliases"),
    *("_convert_train_freq", "_excluded_save_params", "_get_torch_save_params", "_maybe_recommend_cpu"),
)
"""The methods that SB3's `learn` and `save` call, and ours do not."""
NEVER_READ = {
    "exploration_schedule": "set epsilon, or DQN's exploration_initial_eps and exploration_final_eps",
    "_logger _custom_logger": "call set_logger",
    "_last_obs _last_original_obs _last_episode_starts _vec_normalize_env": "call set_env",
    "q_net q_net_target actor critic policy_class": "call set_parameters, or make a new agent",
    "rollout_buffer replay_buffer action_noise _n_calls _stats_window_size start_time": "nothing here reads it",
}
"""The attributes that SB3 reads and we do not, with what to do instead."""
ADVICE = {name: advice for names, advice in NEVER_READ.items() for name in names.split()} | dict.fromkeys(
    NEVER_CALLED, "learning never calls it"
)


def refuse_sb3_overrides(cls: type) -> None:
    for base in cls.__mro__:
        for name in vars(base).keys() & NEVER_CALLED:
            if getattr(vars(base)[name], "__module__", None) == "rl_agents.agents.deep":  # DQN's own `train`
                continue
            raise TypeError(
                f"{base.__name__} defines {name}, which SB3 would call but these agents never do: use a callback or a "
                "rule of your own, or give it another name"
            )


def at_progress(schedule: Schedule, remaining: float, steps: int = 1, episodes: int = 0) -> float:
    """The value of a schedule that no agent is using, with that share of the budget remaining."""
    schedule.clock = Clock(steps=steps, step_share=min(max(1.0 - remaining, 0.0), 1.0) / steps, episodes=episodes)
    return float(schedule.at(1))


class PolicyName(str):
    """A policy's name, which also does what scripts most often ask of SB3's `model.policy`."""

    agent: Any

    def __new__(cls, name: str, agent: Any) -> Self:
        policy = super().__new__(cls, name)
        vars(policy)["agent"] = agent
        return policy

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return self.agent.predict(*args, **kwargs)

    def state_dict(self) -> Any:
        return self.agent.get_parameters()["policy"]

    def load_state_dict(self, state_dict: Any, strict: bool = True) -> None:
        """Take the weights under our names, or under SB3's."""
        state_dict = in_our_terms(self.agent.learner, {"policy": state_dict}, {})["policy"]
        if strict and (missing := self.state_dict().keys() - state_dict.keys()):
            raise ValueError(f"parameter {min(missing)} is missing; pass strict=False to set only some")
        self.agent.set_parameters({"policy": state_dict}, exact_match=False)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"the policy is not a torch module, and has no {name!r}: use the model's predict, value, action_probs, "
            "q_values, get_parameters or save"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        self.__getattr__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class SB3Attributes:
    """SB3's names for what an agent's public members already hold."""

    learner: Any
    history: Any
    learning_rate: Any
    stats_window_size: int

    @property
    def ep_info_buffer(self) -> deque[dict[str, Any]]:
        """The latest episodes in SB3's form: "r" is the return and "l" the length."""
        columns = (self.history.latest(name, self.stats_window_size).tolist() for name in ("returns", "lengths"))
        return deque(({"r": r, "l": length} for r, length in zip(*columns, strict=True)), self.stats_window_size)

    @property
    def lr_schedule(self) -> Callable[[float], float]:
        """The learning rate as a function of the progress remaining. Assigning to it sets `learning_rate`."""
        rate = self.learning_rate
        if ScheduleFunction.takes(rate):
            return lambda remaining: float(rate(remaining) if callable(rate) else rate.function(self._episode_num))
        return functools.partial(at_progress, as_schedule("learning_rate", rate), episodes=self._episode_num)

    @lr_schedule.setter
    def lr_schedule(self, function: Callable[[float], float]) -> None:
        self.learning_rate = function

    @property
    def _current_progress_remaining(self) -> float:
        return 1.0 - self.learner.clock.progress()

    @property
    def _total_timesteps(self) -> int:
        return round(1 / self.learner.clock.step_share) if self.learner.clock.step_share else 0

    @property
    def _episode_num(self) -> int:
        return self.learner.clock.episodes

    @property
    def _n_updates(self) -> int:
        return getattr(self.learner.rule, "n_updates", self.learner.clock.steps)
