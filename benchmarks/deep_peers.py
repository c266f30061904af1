"""`python deep_peers.py rejax PPO` prints a peer's steps a second, doing the work that SB3's defaults do.

Compiling is not timed. It imports nothing of ours, so that it runs in the peer's own environment.
"""

import sys

from measure import seconds

STEPS, ROLLOUT = 20_480, 2048


def rejax(name):
    import jax
    import rejax

    settings = {
        "PPO": dict(num_envs=1, num_steps=ROLLOUT, num_minibatches=32, num_epochs=10, ent_coef=0.0, max_grad_norm=0.5),
        # It updates once for each step of all its envs, and slows down with the size of its buffer.
        "DQN": dict(num_envs=4, buffer_size=4096, fill_buffer=100, batch_size=32, ddqn=False, max_grad_norm=10),
    }[name]
    if name == "DQN":
        settings |= dict(target_update_freq=10_000, polyak=0.0, learning_rate=1e-4)
    algorithm = getattr(rejax, name).create(
        env="CartPole-v1",
        total_timesteps=STEPS,
        eval_freq=STEPS,
        skip_initial_evaluation=True,
        agent_kwargs={"activation": "tanh" if name == "PPO" else "relu"},
        **settings,
    )
    train = jax.jit(algorithm.replace(eval_callback=lambda *_: ()).train)
    return STEPS / seconds(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))))[0]


def pendulum():
    """rltools has no discrete actions, and its continuous ones must run from -1 to 1."""
    import gymnasium as gym

    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1)
    env.reset(seed=0)
    return env


def rltools(name):
    import rltools

    state = getattr(rltools, name)(
        pendulum,
        enable_evaluation=False,
        N_ENVIRONMENTS=1,
        ON_POLICY_RUNNER_STEPS_PER_ENV=ROLLOUT,
        EPISODE_STEP_LIMIT=200,
        TOTAL_STEP_LIMIT=100 * STEPS,
        ACTOR_ACTIVATION_FUNCTION="FAST_TANH",
        CRITIC_ACTIVATION_FUNCTION="FAST_TANH",
    ).State(0)
    return STEPS / seconds(lambda: [state.step() for _ in range(STEPS // ROLLOUT)])[0]


if __name__ == "__main__":
    print({"rejax": rejax, "rltools": rltools}[sys.argv[1]](sys.argv[2]))
