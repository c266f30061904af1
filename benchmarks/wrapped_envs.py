"""What wrappers cost on the fused loop, and what it costs to give an env by its id."""

from functools import partial

import gymnasium as gym
from gymnasium import wrappers
from measure import Result, seconds
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import rl_agents as rl

PPO, Q_LEARNING = partial(rl.PPO, "MlpPolicy"), partial(rl.QLearning, "TabularPolicy")
CLIFF, PENDULUM = partial(gym.make, "rl_envs/Cliff-v0"), partial(gym.make, "Pendulum-v1")
TARGETS = 0.6, 0.9

# For an agent, an env and a number of steps: each wrapper, and its floor and goal if it has any.
CASES = {
    (PPO, partial(make_vec_env, "CartPole-v1"), 40_960): [(VecNormalize, *TARGETS)],
    (PPO, partial(make_vec_env, "CartPole-v1", 8), 49_152): [
        (VecNormalize, *TARGETS),
        (partial(VecFrameStack, n_stack=4),),
    ],
    (Q_LEARNING, CLIFF, 20_000_000): [
        (partial(wrappers.ClipReward, min_reward=-10), *TARGETS),
        (wrappers.NormalizeReward,),
        (partial(wrappers.FrameStackObservation, stack_size=2),),
        (partial(wrappers.TimeAwareObservation, flatten=False),),
    ],
    (PPO, PENDULUM, 40_960): [
        (wrappers.ClipAction,),
        (partial(wrappers.RescaleAction, min_action=-1, max_action=1),),
        (partial(wrappers.RescaleObservation, min_obs=-1, max_obs=1),),
        (wrappers.FlattenObservation,),
        (wrappers.NormalizeObservation,),
    ],
}


def learn(agent, make_env, steps, wrap=lambda env: env, fused=True):
    model = agent(wrap(make_env()), seed=0).learn(steps)
    assert model.compiled == fused, model.why_stepwise


def row_19() -> list[Result]:
    """Stacked frames and the time make a table or a network larger, so those lines do more work than their peers."""
    results = []
    for (agent, make_env, steps), lines in CASES.items():
        run = partial(learn, agent, make_env, steps)
        bare, *times = seconds(run, *(partial(run, wrap) for wrap, *_ in lines))
        env = " × ".join(map(str, make_env.args))
        for (wrap, *targets), time in zip(lines, times, strict=True):
            case = f"{agent.func.__name__} on {env} under {getattr(wrap, 'func', wrap).__name__}"
            results.append(Result(case, steps / time, steps / bare, "steps/s", "unwrapped", *targets))
    return results


def row_20() -> list[Result]:
    steps, name = 20_480, "LunarLander-v3"
    by_id, made = seconds(
        *(partial(learn, PPO, make, steps, fused=False) for make in (lambda: name, lambda: gym.make(name)))
    )
    return [Result(f"PPO on {name}, given as an id", steps / by_id, steps / made, "steps/s", "gym.make", 0.95, 1)]
