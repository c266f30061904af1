"""Under the wrappers that have twins, the fused loop gives what stepping the wrappers themselves gives."""

import copy
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium import wrappers as w

import rl_agents as rl
import rl_envs
from rl_envs.twins.wrapped.statistics import Columns, new_statistics

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in cast")  # as Gymnasium makes some spaces


class Drift(rl_envs.Dynamics):
    x: float
    y: float

    def reset(self, random):
        self.x, self.y = random.uniform(-1.0, 1.0), 0.0

    def step(self, action, random):
        self.x, self.y = self.x + action[0], self.y + action[1] * random.random()
        return -abs(self.x) - self.y, abs(self.x) > 1.5

    def observe(self):
        return self.x, self.y, self.x * self.y, 1.0


def drift():
    actions = spaces.Box(np.float32([-0.3, 0.1]), np.float32([0.7, 0.3]))
    return w.TimeLimit(rl_envs.DynamicsEnv(Drift(), spaces.Box(-9, 9, (2, 2), np.float64), actions), 9)


class Corridor(gym.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,), np.float32), spaces.Discrete(2)

    def __init__(self, dtype=np.float32):
        self.dtype = dtype

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 3
        return np.array([self.place / 7], self.dtype), {}

    def step(self, action):
        self.place += 1 if action else -1
        return np.array([self.place / 7], self.dtype), self.place / 7, self.place in (0, 6), False, {}


ENVS = {
    "cart pole": lambda: gym.make("CartPole-v1", max_episode_steps=15),
    "pendulum": lambda: gym.make("Pendulum-v1", max_episode_steps=11),
    "lake": lambda: gym.make("FrozenLake-v1", max_episode_steps=7, reward_schedule=(3, -2, -0.1)),
    "blackjack": lambda: gym.make("Blackjack-v1", max_episode_steps=2),
    "coords": lambda: gym.make("rl_envs/Cliff-v0", obs_type="coords", max_episode_steps=12),
    "dynamics": drift,
    "tabulated": lambda: w.TimeLimit(rl_envs.tabulate(Corridor()), 8),
}


def any_wrapper(env, random):
    """`env` in one of the wrappers that apply to it, with any options."""
    seen, taken, pick = env.observation_space, env.action_space, lambda *options: options[random.integers(len(options))]
    choices = [
        lambda: w.ClipReward(env, *pick((-1, 1), (None, 0.3), (-0.7, None))),
        lambda: w.NormalizeReward(env, gamma=pick(0.9, 1)),
        lambda: w.FlattenObservation(env),
        lambda: w.FrameStackObservation(env, pick(1, 2, 3), padding_type=pick("reset", "zero")),
    ]
    if not (isinstance(seen, spaces.Dict) and "time" in seen.spaces):
        choices.append(lambda: w.TimeAwareObservation(env, pick(True, False), pick(True, False)))
    if seen.shape is not None:
        choices.append(lambda: w.NormalizeObservation(env, epsilon=pick(1e-8, 0.1)))
    if isinstance(seen, spaces.Box) and seen.is_bounded() and seen.dtype.kind == "f":
        choices += [lambda: w.RescaleObservation(env, np.float32(-1), np.float32(2.3))] * 2
    if isinstance(taken, spaces.Box):
        choices.append(lambda: w.ClipAction(env))
        choices += [lambda: w.RescaleAction(env, np.float32(-0.1), np.float32(0.2))] * 2 * taken.is_bounded()
    return pick(*choices)()


def random_stack(name, seed, recorders):
    random, env = np.random.default_rng(seed), ENVS[name]()
    recorder_at, limit_at = random.integers(5, size=2)
    for depth in range(4):
        if depth == limit_at:
            env = w.TimeLimit(env, 6)
        if depth == recorder_at:
            env = recorders[seed % len(recorders)](env)
        if depth < 1 + seed % 3:
            env = any_wrapper(env, random)
    return env


def contents(value):
    """The state of wrappers, less the time of day, in a form that `assert_equal` compares with the types of arrays."""
    if isinstance(value, np.ndarray):
        return (value.dtype, value.shape, value) if value.ndim else value[()]
    if isinstance(value, list | tuple | deque):
        return [contents(item) for item in value]
    if isinstance(value, dict):
        return {key: contents(item) for key, item in value.items()}
    if type(value).__name__ == "DummyVecEnv":
        return contents(value.envs)
    if type(value).__name__ in ("RunningMeanStd", "StackedObservations") or vars_of(value).keys() & {"env", "venv"}:
        skipped = "t_start", "episode_times", "time_queue", "episode_start_time", "rewards", "class_attributes"
        return contents(
            {name: item for name, item in vars(value).items() if not name.startswith(("_", "checked", *skipped))}
        )
    return value if isinstance(value, int | float | np.number) else None


def vars_of(value):
    return getattr(value, "__dict__", {})


def outcome(make_agent, make_env, loops, steps=24):
    """What is left after learning in pieces, each on the fused loop or not."""
    env = make_env()
    model, states = make_agent(env), []
    for k, model.fuse in enumerate(loops):
        model.learn(steps, reset_num_timesteps=not k)
        assert model.compiled == model.fuse, model.why_stepwise
        states.append(copy.deepcopy(contents(env)))
    return model.get_parameters(), model.history.returns, model.history.timesteps, states


def assert_same_on_both(make_agent, make_env, **options):
    stepped = outcome(make_agent, make_env, [False] * 3, **options)
    np.testing.assert_equal(outcome(make_agent, make_env, [True, False, True], **options), stepped)


def linear(env, **settings):
    """It keeps observations as float64, so that any difference in them shows in its weights."""
    rates = {"learning_rate": 1e-4, "critic_learning_rate": 1e-5}
    return rl.ActorCritic("LinearPolicy", env, seed=1, policy_kwargs={"features": "raw"}, **rates, **settings)


def sb3(name, module="vec_env"):
    return getattr(pytest.importorskip(f"stable_baselines3.common.{module}"), name)


def check_random_stack(seed):
    name, recorders = list(ENVS)[seed % len(ENVS)], [w.RecordEpisodeStatistics, sb3("Monitor", "monitor")]
    assert_same_on_both(linear, lambda: random_stack(name, seed, recorders))


def check_random_vec_env(seed, n_envs=None):
    def make():
        random, name = np.random.default_rng(seed), list(ENVS)[seed % len(ENVS)]
        training, norm_obs, norm_reward, stacks, stacks_first = random.random(5) < [0.8, 0.8, 0.8, 0.4, 0.5]
        singles = [random_stack(name, seed, [sb3("Monitor", "monitor")]) for _ in range(n_envs or 1 + seed % 3)]
        singles = [w.FlattenObservation(env) if env.observation_space.shape in (None, ()) else env for env in singles]
        envs, order = sb3("DummyVecEnv")([lambda env=env: env for env in singles]), random.choice(["first", "last"])
        is_box = isinstance(envs.observation_space, spaces.Box)
        if is_box and stacks and stacks_first:
            envs = sb3("VecFrameStack")(envs, 2, order)
        envs = sb3("VecNormalize")(envs, training, norm_obs and is_box, norm_reward, 1.5, 2.0, 0.9)
        is_float = is_box and envs.observation_space.dtype.kind == "f"
        return sb3("VecFrameStack")(envs, 3, order) if is_float and stacks and not stacks_first else envs

    assert_same_on_both(linear, make, steps=18 * (n_envs or 1 + seed % 3))


@pytest.fixture
def never_compiled(monkeypatch):
    """For tests over so many stacks that even CI cannot compile them all."""
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")


@pytest.mark.parametrize("seed", range(7))
def test_random_stacks(seed, interpreted):
    check_random_stack(seed)


@pytest.mark.parametrize("seed", range(7, 10))
def test_random_vec_envs(seed, interpreted):
    check_random_vec_env(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10, 150))
def test_many_more(seed, never_compiled):
    check_random_stack(seed) if seed % 4 else check_random_vec_env(seed, n_envs=11 if seed % 40 == 0 else None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("width", [1, 3])
def test_a_batch_is_summed_in_numpys_order(dtype, width):
    random = np.random.default_rng(0)
    for n in (1, 2, 7, 8, 9, 16, 31, 128, 129, 300):
        batch, statistics = (100 * random.normal(size=(n, width))).astype(dtype), new_statistics(width)
        original = sb3("RunningMeanStd", "running_mean_std")(shape=(width,))
        statistics.read(original)
        original.update(batch), Columns(batch).add_to(statistics)
        np.testing.assert_equal((statistics.mean, statistics.var), (original.mean, original.var))


def normalized(env_id, n_envs, **options):
    return sb3("VecNormalize")(
        sb3("make_vec_env", "env_util")(env_id, n_envs, env_kwargs={"max_episode_steps": 9}), **options
    )


def dqn(env):
    options = {"learning_starts": 8, "batch_size": 4, "buffer_size": 99, "policy_kwargs": {"net_arch": [4]}}
    return rl.DQN("MlpPolicy", env, seed=1, **options)


def ppo(env):
    return rl.PPO("MlpPolicy", env, n_steps=12, batch_size=12, n_epochs=1, seed=1, policy_kwargs={"net_arch": [4]})


def table(env, **settings):
    return rl.QLearning("TabularPolicy", env, seed=1, **settings)


def prediction(env):
    policy = np.random.default_rng(0).dirichlet(np.ones(4), 16**2)
    return rl.TDPrediction("TabularPolicy", env, seed=1, target_policy=policy)


CASES = {
    "replay is normalised when drawn": (dqn, lambda: normalized("CartPole-v1", 2, clip_obs=1.0, clip_reward=1.2)),
    "only rewards are normalised": (table, lambda: normalized("CliffWalking-v1", 2, norm_obs=False)),
    "a table over states and times": (table, lambda: w.TimeAwareObservation(ENVS["lake"](), flatten=False)),
    "a policy over stacked states": (prediction, lambda: w.FrameStackObservation(ENVS["lake"](), 2)),
    "a monitor misses a time limit outside it": (
        table,
        lambda: w.TimeLimit(sb3("Monitor", "monitor")(ENVS["lake"]()), 4),
    ),
    "masks of the true state": (
        linear,
        lambda: w.FlattenObservation(gym.make("rl_envs/Gambler-v0", goal=6, max_episode_steps=9)),
    ),
    "observations of another type than their space": (
        linear,
        lambda: w.FlattenObservation(w.NormalizeObservation(w.TimeLimit(rl_envs.tabulate(Corridor(np.float64)), 8))),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_cases(case, interpreted):
    assert_same_on_both(*CASES[case])


@pytest.mark.slow
def test_compiled_code_rounds_as_numpy_does(bounds_checked):
    def make():
        env = w.RescaleAction(gym.make("Pendulum-v1", max_episode_steps=30), np.float32(-0.1), np.float32(0.2))
        env = w.NormalizeObservation(w.RescaleObservation(w.ClipAction(env), np.float32(-1), np.float32(2.3)))
        env = w.NormalizeReward(w.ClipReward(sb3("Monitor", "monitor")(env), -9.0))
        return w.FrameStackObservation(w.TimeAwareObservation(env, normalize_time=True), 2)

    assert_same_on_both(ppo, lambda: sb3("VecNormalize")(sb3("DummyVecEnv")([make] * 9)), steps=432)


def test_what_a_callback_edits_takes_effect_alike(interpreted):
    def edit(model):
        envs = model.get_vec_normalize_env()
        envs.training, envs.clip_obs, envs.obs_rms.mean = not envs.training, envs.clip_obs / 2, envs.obs_rms.mean + 1
        envs.venv.envs[0].unwrapped.gravity += 1

    fused, stepped = (
        linear(normalized("CartPole-v1", 1), fuse=fuse).learn(60, rl.Every(edit, steps=13)) for fuse in (True, False)
    )
    assert fused.compiled and fused.why_stepwise is None and stepped.why_stepwise == "fuse is False"
    np.testing.assert_equal(*((model.get_parameters(), contents(model.env)) for model in (fused, stepped)))


def test_the_history_and_the_monitor_have_the_rewards_from_inside(tmp_path, interpreted):
    monitor = sb3("Monitor", "monitor")(gym.make("CartPole-v1"), str(tmp_path))
    model = linear(w.ClipReward(monitor, max_reward=0.5)).learn(100)
    assert model.compiled and model.history.returns.tolist() == monitor.get_episode_rewards() == monitor.episode_lengths
    assert sb3("load_results", "monitor")(str(tmp_path)).r.tolist() == monitor.episode_lengths
    model = linear(w.ClipReward(gym.make("CartPole-v1"), max_reward=0.5)).learn(100)
    assert len(model.history.returns) and (model.history.returns == model.history.lengths / 2).all()


def test_an_observation_outside_a_table_is_refused(interpreted):
    env = w.TimeAwareObservation(gym.make("rl_envs/Cliff-v0", max_episode_steps=5), flatten=False)
    env.env._max_episode_steps = 50
    with pytest.raises(ValueError, match="is outside"):
        table(env).learn(20)


@pytest.mark.parametrize("wrap", [lambda env: w.ClipReward(env, -1), w.NormalizeReward], ids=["shared", "stateful"])
def test_runs_of_an_experiment_are_those_of_new_agents_in_new_envs(wrap, never_compiled):
    env = wrap(ENVS["lake"]())
    agents = {
        "fused": rl.QLearning,
        "stepped": lambda env, seed: rl.QLearning("TabularPolicy", env, seed=seed, fuse=False),
    }
    returns = rl.compare(agents, env, 40, n_seeds=3, n_jobs=1, n_evals=1, n_eval_episodes=1).online_returns
    assert len(set(returns["fused"])) > 1 and returns["fused"].tolist() == returns["stepped"].tolist()


def edited(env, **attributes):
    vars(env).update(attributes)
    return env


def cart_pole():
    return gym.make("CartPole-v1")


def sharing_statistics():
    envs = [w.NormalizeObservation(cart_pole()) for _ in range(2)]
    envs[1].obs_rms = envs[0].obs_rms
    return sb3("DummyVecEnv")([lambda env=env: env for env in envs])


class Gentle(w.ClipReward):
    pass


CAUSES = {
    "the wrapper Gentle has no compiled twin": lambda: Gentle(cart_pole(), 0, 1),
    "the wrapper TransformReward has no": lambda: w.ClipReward(w.TransformReward(cart_pole(), abs), 0, 1),
    "the func of this ClipReward has been replaced": lambda: edited(w.ClipReward(cart_pole(), 0, 1), func=abs),
    "this NormalizeObservation has a patch on observation": lambda: edited(
        w.NormalizeObservation(cart_pole()), observation=abs
    ),
    "ClipReward has a setting that is not a plain number": lambda: w.ClipReward(cart_pole(), np.zeros(1)),
    "NormalizeReward has edited statistics": lambda: edited(
        env := w.NormalizeReward(cart_pole()), return_rms=edited(env.return_rms, update=abs)
    ),
    "two wrappers share their running statistics": sharing_statistics,
    "this VecNormalize has a patch on normalize_reward": lambda: edited(
        normalized("CartPole-v1", 1), normalize_reward=abs
    ),
    "the vector wrapper VecCheckNan has no": lambda: sb3("VecCheckNan")(normalized("CartPole-v1", 1)),
    "the vector env SyncVectorEnv has no": lambda: gym.make_vec("CartPole-v1", 1, "sync"),
    "Monitor allows no early resets": lambda: w.TimeLimit(sb3("Monitor", "monitor")(cart_pole(), None, False), 99),
    "Corridor has no compiled twin": Corridor,
}


@pytest.mark.parametrize("cause", CAUSES)
def test_anything_else_goes_stepwise_and_says_why(cause, interpreted):
    model = linear(CAUSES[cause]()).learn(3)
    assert not model.compiled and cause in model.why_stepwise


def test_callbacks_and_feature_functions_are_named(interpreted):
    def keep_going(locals, globals):
        return True

    assert "the callback keep_going sees every step" in linear(cart_pole()).learn(3, keep_going).why_stepwise
    model = rl.Sarsa("LinearPolicy", cart_pole(), policy_kwargs={"features": np.tanh}).learn(3)
    assert copy.deepcopy(model).why_stepwise == "the feature function runs in Python"


def test_a_wrapper_that_does_not_replay_like_its_twin_goes_stepwise(monkeypatch, interpreted):
    """As it would if a later Gymnasium computed something else. Only the replay can see a function of NumPy's."""
    envs = w.NormalizeReward(cart_pole()), normalized("CartPole-v1", 1)
    monkeypatch.setattr(np, "square", np.abs)
    monkeypatch.setattr(np, "sqrt", np.cbrt)
    for env in envs:
        assert "does not step as" in linear(env).learn(3).why_stepwise
