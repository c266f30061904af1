"""A2C, PPO and DQN, with Stable-Baselines3's settings, defaults and behaviour."""

import math
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from rl_agents import checks
from rl_agents.agents.base import Agent
from rl_agents.agents.policy import PolicyAgent
from rl_agents.agents.settings import Count, Fraction, NotNegative, Positive, Unsupported, whole
from rl_agents.agents.value import ActionValueAgent
from rl_agents.approximators.features import Features
from rl_agents.loops.session import Session
from rl_agents.rules.base import Rule
from rl_agents.rules.dqn import DQNRule, Minibatch
from rl_agents.rules.exploration import EpsilonGreedyExploration
from rl_agents.rules.ppo import A2CRule, Losses, PPORule, Rollout
from rl_agents.rules.replay import Normalizer, VectorNormalizer
from rl_agents.saving.replay import read_replay_buffer, write_replay_buffer
from rl_agents.saving.saved_agent import SavedAgent
from rl_agents.sb3 import conversion
from rl_agents.sb3.replay_view import ReplayView
from rl_agents.schedules import LinearSchedule, Rate
from rl_agents.spaces.readers import VectorReader
from rl_envs.compiled import Kernel

__all__ = ["A2C", "PPO", "DQN"]


def _norm_limit(name: str, value: Any) -> float:
    return value if value == math.inf else checks.number(name, value, 0)


def _value_clipping(name: str, value: Any) -> Any:
    if value == 0:
        raise ValueError(f"a {name} of 0 would stop the values from learning; None turns clipping off")
    return value


def _frequency(name: str, value: Any) -> Any:
    count, unit = value if isinstance(value, tuple | list) and len(value) == 2 else (value, None)
    count = checks.whole(name, count, 1)
    return count if unit is None else (count, checks.one_of(f"{name}'s unit", unit, ("step", "episode")))


def _refuse_clipping_in_kwargs(agent: Any) -> None:
    if "max_grad_norm" in (agent.policy_kwargs or {}):
        raise ValueError(f"max_grad_norm is a setting of {type(agent).__name__} itself, not one of policy_kwargs")


class SB3Agent(Agent):
    """An agent that Stable-Baselines3 also has."""

    @classmethod
    def from_sb3(cls, model: Any, env: Any = None, **settings: Any) -> Self:
        """An agent that acts as SB3's `model` does, with its weights, optimiser state and settings.

        :param model: SB3's model of the same name.
        :param env: the env to learn on, by default the model's.
        :param settings: settings to replace.
        """
        return conversion.from_sb3(cls, model, env, settings)

    def to_sb3(self, **settings: Any) -> Any:
        """SB3's model that acts as this agent does, with its weights, settings and env, and a new optimiser.

        :param settings: arguments of SB3's constructor to replace.
        """
        return conversion.to_sb3(self, self._representation.defaults | self._policy_kwargs(), settings)

    @property
    def logger(self) -> Any:
        """Where reports go. As in SB3, after `learn` it holds the values of the last training."""
        logger = super().logger
        for key, value in {} if self._episodes.learning or not self._n_updates else self._training_report().items():
            if key.startswith("train/"):
                logger.record(key, value)
        return logger


class RolloutAgent(SB3Agent, PolicyAgent):
    """The settings that A2C and PPO share.

    :param n_steps: how many steps each env takes for one rollout.
    :param gae_lambda: λ of the advantage estimates.
    :param ent_coef: the weight of the entropy bonus.
    :param vf_coef: the weight of the value loss.
    :param max_grad_norm: the norm that the joint gradient is clipped to.
    :param normalize_advantage: whether to standardise each batch's advantages.
    :param use_sde: not supported.
    :param sde_sample_freq: as in SB3, unused without `use_sde`.
    :param rollout_buffer_class: not supported.
    :param rollout_buffer_kwargs: not supported.
    """

    rollouts_per_report: ClassVar[int]
    n_steps: Count = 5
    gae_lambda: Fraction = 1.0
    ent_coef: float = 0.0
    vf_coef: NotNegative = 0.5
    max_grad_norm: Annotated[float, _norm_limit] = 0.5
    normalize_advantage: bool = False
    use_sde: Unsupported = False
    sde_sample_freq: Annotated[int, whole(-1)] = -1
    rollout_buffer_class: Unsupported = None
    rollout_buffer_kwargs: Unsupported = None

    def policy_defaults(self) -> dict[str, Any]:
        is_adam = (self.policy_kwargs or {}).get("optimizer_class", "Adam") == "Adam"
        return {"optimizer_kwargs": {"eps": 1e-5}} if is_adam else {}

    def parts(self) -> dict[str, Any]:
        return {}

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        _refuse_clipping_in_kwargs(self)
        actor, critic = (self.new_approximator(role, optimizer="Adam") for role in ("pi", "vf"))
        rollout = Rollout(self._builder.forms, self.n_steps, self.n_envs)
        return self.rule, {"rollout": rollout, "losses": Losses()} | self.policy_parts(actor, critic) | self.parts()

    def _report_interval(self, session: Session, log_interval: Any) -> dict[str, Any]:
        rollouts: Any = self.rollouts_per_report if log_interval == "auto" else log_interval
        return {"steps": rollouts * self.n_steps * self.n_envs}

    def _training_report(self) -> dict[str, Any]:
        rule = self.live_rule
        report = super()._training_report()
        del report["time/episodes"]
        report["time/iterations"] = (self.num_timesteps - self._reporter.first_step) // rule.rollout.length
        if rule.losses.samples:
            advantages = rule.rollout.advantages[: rule.rollout.length]
            variance = np.var(advantages + rule.rollout.values[: rule.rollout.length])
            report["train/explained_variance"] = float(1 - np.var(advantages) / variance) if variance else math.nan
            report["train/n_updates"] = rule.n_updates
            means = {name: getattr(rule.losses, name) / rule.losses.samples for name in rule.losses.fields}
            report |= {"train/value_loss": means["value"], "train/entropy_loss": means["entropy"]} | self._losses(means)
            if self._builder.actions.continuous:
                report["train/std"] = float(np.exp(rule.actor.weights[-rule.actor.n_outputs :]).mean())
        return report

    def _losses(self, means: dict[str, float]) -> dict[str, float]:
        return {"train/policy_loss": means["policy"]}


class A2C(RolloutAgent):
    """Advantage actor-critic: one gradient step on each short rollout.

    :param use_rms_prop: whether the optimiser is RMSprop, not Adam.
    :param rms_prop_eps: RMSprop's ε.
    """

    rule = A2CRule
    rollouts_per_report = 100
    learning_rate = 7e-4
    use_rms_prop: bool = True
    rms_prop_eps: NotNegative = 1e-5

    def _policy_kwargs(self) -> dict[str, Any]:
        given = super()._policy_kwargs()
        if self.use_rms_prop and "optimizer_class" not in given:
            return {"optimizer_class": "RMSprop", "optimizer_kwargs": {"eps": self.rms_prop_eps}} | given
        return given


class PPO(RolloutAgent):
    """Proximal policy optimisation, with the clipped objective.

    :param batch_size: the size of a minibatch.
    :param n_epochs: how many passes are made over each rollout.
    :param clip_range: how far the probability ratio may move from 1: a number or a schedule.
    :param clip_range_vf: how far a value may move, if that is limited too.
    :param target_kl: training on a rollout stops once the policy has moved by 1.5 times this.
    """

    rule = PPORule
    rollouts_per_report = 1
    learning_rate = 3e-4
    n_steps = 2048
    gae_lambda = 0.95
    normalize_advantage = True
    batch_size: Count = 64
    n_epochs: Count = 10
    clip_range: Rate = 0.2
    clip_range_vf: Annotated[Rate, _value_clipping] | None = None
    target_kl: Positive | None = None

    def parts(self) -> dict[str, Any]:
        if self.normalize_advantage and min(self.batch_size, self.n_steps * self.n_envs) < 2:
            raise ValueError("normalize_advantage needs batch_size and n_steps × n_envs to be at least 2")
        clips_values = self.clip_range_vf is not None
        return {
            "clip_range": self.new_schedule("clip_range"),
            "clip_range_vf": self.new_schedule("clip_range_vf")
            if clips_values
            else self._builder.schedule("no limit", 0),
            "clips_values": clips_values,
        }

    def _losses(self, means: dict[str, float]) -> dict[str, float]:
        schedules = self.learner.schedules.named
        limits = {f"train/{name}": float(each[0].at(1)) for name, each in schedules.items() if name.startswith("clip")}
        return limits | {
            "train/policy_gradient_loss": means["policy"],
            "train/approx_kl": means["divergence"] / means["epoch_samples"],
            "train/clip_fraction": means["clipped"],
            "train/loss": means["policy"] + self.ent_coef * means["entropy"] + self.vf_coef * means["value"],
        }


class DQN(SB3Agent, ActionValueAgent):
    """Deep Q-learning, with a replay buffer and a target network.

    :param buffer_size: how many steps the replay buffer holds.
    :param learning_starts: how many random steps come before any training.
    :param batch_size: the size of a minibatch.
    :param train_freq: train every so many steps of each env, or as (n, "step") or (n, "episode").
    :param gradient_steps: minibatches for each training, or -1 for one for each step collected.
    :param n_steps: how many rewards a target takes before it turns to the target network.
    :param target_update_interval: how many steps pass between updates of the target network.
    :param tau: how far each such update moves it.
    :param double_q: whether the network picks the next action and the target network values it, as in double DQN.
    :param exploration_fraction: the part of the budget over which ε falls.
    :param exploration_initial_eps: ε at first.
    :param exploration_final_eps: ε at last.
    :param max_grad_norm: the norm that the gradient is clipped to.
    :param optimize_memory_usage: not supported.
    :param replay_buffer_class: not supported.
    :param replay_buffer_kwargs: not supported.
    """

    rule = DQNRule
    unused_in_learning = (*ActionValueAgent.unused_in_learning, "predict")
    learning_rate = 1e-4
    buffer_size: Count = 1_000_000
    learning_starts: Annotated[int, whole()] = 100
    batch_size: Count = 32
    train_freq: Annotated[int | tuple[int, str], _frequency] = 4
    gradient_steps: Annotated[int, whole(-1)] = 1
    n_steps: Count = 1
    target_update_interval: Annotated[int, whole(1)] = 10_000
    tau: Fraction = 1.0
    double_q: bool = False
    exploration_fraction: NotNegative = 0.1
    exploration_initial_eps: Fraction = 1.0
    exploration_final_eps: Fraction = 0.05
    max_grad_norm: Annotated[float, _norm_limit] = 10
    optimize_memory_usage: Unsupported = False
    replay_buffer_class: Unsupported = None
    replay_buffer_kwargs: Unsupported = None
    _assigned_rate: float | None = None
    """An ε that stands in for the schedule until the next `learn`."""

    def policy_defaults(self) -> dict[str, Any]:
        return {"activation_fn": "ReLU", "ortho_init": False}

    def rule_and_parts(self) -> tuple[type[Rule], dict[str, Any]]:
        _refuse_clipping_in_kwargs(self)
        q, target = (self.new_approximator(optimizer="Adam") for _ in range(2))
        target.weights[:], q.optimizer.max_norm = q.weights, self.max_grad_norm
        builder, n_envs, forms = self._builder, self.n_envs, self._builder.forms
        count, unit = self.train_freq if isinstance(self.train_freq, tuple) else (self.train_freq, "step")
        epsilon = LinearSchedule(self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction)
        if self._assigned_rate is not None:
            epsilon = LinearSchedule(self._assigned_rate, self._assigned_rate)
        as_observed = (
            isinstance(builder.states.reader, VectorReader) and type(self._representation.features) is Features
        )
        return self.rule, {
            "q": q,
            "target": target,
            "exploration": EpsilonGreedyExploration(epsilon=builder.schedule("the exploration rate", epsilon)),
            "replay_buffer": self.new_replay_buffer(self.buffer_size),
            "minibatch": Minibatch(forms),
            "normalizer": VectorNormalizer(forms.x.length or 0) if as_observed else Normalizer(),
            "clock": builder.schedules.clock,
            "steps_per_copy": max(self.target_update_interval // n_envs, 1) * n_envs,
            "steps_per_training": count * n_envs if unit == "step" else 0,
            "episodes_per_training": count,
            "latest": np.zeros(n_envs, np.int64),
        }

    @property
    def exploration_rate(self) -> float:
        """ε now. As in SB3, one that is assigned lasts until the next `learn`."""
        return float(self.live_rule.exploration.epsilon.at(1))

    @exploration_rate.setter
    def exploration_rate(self, rate: float) -> None:
        if self._episodes.learning:
            raise AttributeError("during learn, exploration_rate follows exploration_initial_eps and its like")
        self._assigned_rate = checks.number("exploration_rate", rate, 0, 1)
        self.live_rule.exploration.epsilon.hold(self._assigned_rate)

    def learning(self, *args: Any, **kwargs: Any) -> Session:
        """`learn` in pieces, as `Agent.learning` describes."""
        if self._assigned_rate is not None:
            self._assigned_rate = None
            self._rebuild(self.n_envs, with_episodes=True)
        return super().learning(*args, **kwargs)

    def _export(self, *args: Any, **kwargs: Any) -> SavedAgent:
        saved = super()._export(*args, **kwargs)
        saved.values.update({} if self._assigned_rate is None else {"exploration_rate": self._assigned_rate})
        return saved

    def _import(self, saved: SavedAgent) -> None:
        super()._import(saved)
        if "exploration_rate" in saved.values:
            self.exploration_rate = saved.values["exploration_rate"]

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Take gradient steps on the stored steps. As in SB3, the target network stays as it is.

        :param gradient_steps: how many.
        :param batch_size: the size of each one's minibatch.
        """
        count, rule = checks.whole("gradient_steps", gradient_steps), self.live_rule
        if not rule.replay_buffer.size():
            raise ValueError("the replay buffer is empty")
        self.learner.schedules.refresh()
        step = Kernel(rule, "gradient_step").call
        try:
            rule.batch_size = self.check_settings({"batch_size": batch_size})["batch_size"]
            for _ in range(count):
                step()
        finally:
            rule.batch_size = self.batch_size
        self.learner.check_weights(thoroughly=True)

    @property
    def replay_buffer(self) -> ReplayView:
        """The stored steps, with SB3's `add`, `sample`, `reset` and `size`."""
        return ReplayView(self)

    def save_replay_buffer(self, path: Any) -> None:
        """Write the stored steps. As in SB3 the suffix is ".pkl", but the file is a zip with no pickle in it.

        :param path: a path or a binary buffer.
        """
        write_replay_buffer(path, self.learner, self._episodes.spaces)

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        """Replace the stored steps by those in a file, or by as many of the latest as fit.

        :param path: what `save_replay_buffer` was given.
        :param truncate_last_traj: whether the last stored episode is cut off, which it always is.
        """
        read_replay_buffer(path, self.learner, self._episodes.spaces, self.buffer_size)

    def _report_interval(self, session: Session, log_interval: Any) -> dict[str, Any]:
        return {"episodes": 4 if log_interval == "auto" else log_interval}

    def _training_report(self) -> dict[str, Any]:
        rule = self.live_rule
        trained = {"train/n_updates": rule.n_updates, "train/loss": rule.loss} if rule.n_updates else {}
        return super()._training_report() | {"rollout/exploration_rate": self.exploration_rate} | trained
