import functools

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecCheckNan, VecMonitor, VecNormalize

import rl_agents
from rl_agents import MonteCarlo, QLearning, SarsaLambda, TDLambda
from rl_envs import FiniteEnv, FiniteMDP

MODES = list(AutoresetMode)


def gymnasium_vector(how, mode, env_id, n_envs, **options):
    if how == "native":
        return gym.make_vec(env_id, n_envs, autoreset_mode=mode, **options)
    return gym.make_vec(env_id, n_envs, how, vector_kwargs={"autoreset_mode": mode}, **options)


def sb3_vector(wrap, cls, env_id, n_envs, **options):
    start = {"start_method": "fork"} if cls is SubprocVecEnv else {}
    return wrap(make_vec_env(env_id, n_envs, env_kwargs=options, vec_env_cls=cls, vec_env_kwargs=start))


EVEN = {
    f"{how} {mode.value}": functools.partial(gymnasium_vector, how, mode)
    for how in ("native", "sync", "async")
    for mode in MODES
} | {
    "subprocesses": functools.partial(sb3_vector, lambda env: env, SubprocVecEnv),
    "wrapped dummy": functools.partial(sb3_vector, VecCheckNan, DummyVecEnv),
}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", EVEN)
@pytest.mark.parametrize("env_id", ["rl_envs/RandomMDP-v0", "rl_envs/Gambler-v0"])
def test_every_kind_of_vector_env_gives_the_fused_loops_result(kind, env_id, learned, interpreted):
    """The gambler has masks. Both are stochastic, and episodes end at different times or by truncation."""
    fused = SarsaLambda("TabularPolicy", make_vec_env(env_id, 3, env_kwargs={"max_episode_steps": 4}), seed=1).learn(
        300
    )
    env = EVEN[kind](env_id, 3, max_episode_steps=4)
    try:
        stepped = SarsaLambda("TabularPolicy", env, seed=1).learn(300)
    finally:
        env.close()
    assert fused.compiled and not stepped.compiled
    assert stepped.action_masks == fused.action_masks == ("Gambler" in env_id and "env")
    assert stepped.history.lengths.tolist() == fused.history.lengths.tolist() and stepped.num_timesteps == 300
    assert stepped.q_table == pytest.approx(fused.q_table, abs=1e-5)  # SB3's rewards are float32


class Island(gym.Env):
    """A walk on four states that no other copy visits. It keeps its own record of its episodes."""

    observation_space, action_space = gym.spaces.Discrete(12), gym.spaces.Discrete(2)

    def __init__(self, number):
        self.first, self.episodes = 4 * number, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.first
        self.episodes.append([])
        return self.state, {}

    def step(self, action):
        before, self.state = self.state, self.first + int(self.np_random.integers(4))
        reward, terminated = float(self.np_random.integers(5) + action), self.state == self.first + 3
        self.episodes[-1].append((before, int(action), reward, self.state, terminated))
        return self.state, reward, terminated, len(self.episodes[-1]) == 5, {}


def td_lambda(episodes, v):
    for episode in episodes:
        z = np.zeros_like(v)
        for state, _, reward, following, terminated in episode:
            z[state] += 1
            v += 0.1 * (reward + 0.9 * v[following] * (not terminated) - v[state]) * z
            z *= 0.9 * 0.7


def monte_carlo(episodes, q):
    for episode in (each for each in episodes if each and (each[-1][4] or len(each) == 5)):
        tail = 0.0 if episode[-1][4] else q[episode[-1][3]].max()
        for t, (state, action, *_) in enumerate(episode):
            total = sum(0.9**k * step[2] for k, step in enumerate(episode[t:])) + 0.9 ** (len(episode) - t) * tail
            q[state, action] += 0.1 * (total - q[state, action])


ISLANDS = {"dummy": DummyVecEnv, "monitored": lambda makers: VecMonitor(DummyVecEnv(makers))}
for mode in MODES:
    ISLANDS[mode.value] = bare = functools.partial(SyncVectorEnv, autoreset_mode=mode)
    ISLANDS[f"{mode.value} wrapped"] = lambda makers, bare=bare: wrappers.RecordEpisodeStatistics(bare(makers))
    ISLANDS[f"{mode.value} listed"] = lambda makers, bare=bare: wrappers.DictInfoToList(bare(makers))


@pytest.mark.parametrize("kind", ISLANDS)
@pytest.mark.parametrize(
    ("cls", "options", "by_hand", "table"),
    [(TDLambda, {"lam": 0.7}, td_lambda, "v_table"), (MonteCarlo, {"first_visit": False}, monte_carlo, "q_table")],
)
def test_each_env_has_its_own_traces_and_episodes(kind, cls, options, by_hand, table, interpreted):
    islands = [Island(number) for number in range(3)]
    env = ISLANDS[kind]([lambda island=island: island for island in islands])
    model = cls("TabularPolicy", env, learning_rate=0.1, gamma=0.9, seed=0, **options).learn(150)
    shown = []
    model.learn(150, lambda names, _: shown.extend(names["infos"]) or True, reset_num_timesteps=False)
    expected = np.zeros_like(getattr(model, table))
    for island in islands:
        by_hand(island.episodes, expected)
    assert getattr(model, table) == pytest.approx(expected, abs=1e-12) and expected.any()
    episodes = [episode for island in islands for episode in island.episodes]
    assert model.num_timesteps == sum(map(len, episodes))
    ended = [episode for episode in episodes if episode and (episode[-1][4] or len(episode) == 5)]
    assert sorted(model.history.returns) == sorted(sum(step[2] for step in episode) for episode in ended)
    lasts = [info for info in shown if "terminal_observation" in info]
    assert [info["episode"]["r"] for info in lasts] == model.history.returns[-len(lasts) :].tolist()
    assert all(info["TimeLimit.truncated"] == (info["terminal_observation"] % 4 != 3) for info in lasts)


@pytest.mark.parametrize("mode", MODES)
def test_masks_from_infos_are_obeyed(mode, interpreted):
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return super().step(action)

    def make():
        return Strict(gym.make("Taxi-v4", max_episode_steps=9))

    envs = SyncVectorEnv([make] * 2, autoreset_mode=mode), VecCheckNan(DummyVecEnv([make] * 2)), DummyVecEnv([make] * 2)
    tables = [QLearning("TabularPolicy", env, action_masks="info", seed=0).learn(400).q_table for env in envs]
    assert (tables[0] == tables[2]).all() and (tables[1] == tables[2]).all()


def test_gymnasiums_own_cart_poles_spend_a_step_on_each_reset(interpreted):
    model = QLearning("TabularPolicy", gym.make_vec("CartPole-v1", 4), policy_kwargs={"bins": 3}, seed=0).learn(400)
    assert 400 <= model.num_timesteps < 404 and (model.history.returns == model.history.lengths).all()


def test_checkpoints_of_a_gymnasium_vector_env_have_sb3s_names(tmp_path):
    env = gym.make_vec("rl_envs/Cliff-v0", 4, max_episode_steps=3)
    QLearning("TabularPolicy", env).learn(100, CheckpointCallback(10, str(tmp_path)))
    assert {path.name for path in tmp_path.iterdir()} == {"rl_model_40_steps.zip", "rl_model_80_steps.zip"}


@pytest.mark.parametrize("cls", list(rl_agents.AGENTS.values()))
@pytest.mark.parametrize("fuse", [False, True])
def test_budgets_are_exact_or_round_as_in_sb3(cls, fuse, interpreted):
    options = {"n_steps": 16, "batch_size": 16, "n_epochs": 1} if cls is rl_agents.PPO else {}
    policy = "LinearPolicy" if cls is rl_agents.LinUCB else "TabularPolicy"
    model = cls(policy, gym.make("rl_envs/Cliff-v0", max_episode_steps=7), fuse=fuse, **options)
    expected = 37
    if hasattr(sb3, cls.__name__):
        expected = getattr(sb3, cls.__name__)("MlpPolicy", "rl_envs/Cliff-v0", **options).learn(37).num_timesteps
    assert model.learn(37).num_timesteps == expected
    assert (model.learn(total_episodes=3).num_timesteps, len(model.history)) == (21, 3)
    assert model.learn(0).num_timesteps == 0


@pytest.mark.parametrize("how", ["wrapper", "normalizer"])
def test_the_history_holds_the_rewards_that_sb3_reports(how):
    options = {"env_kwargs": {"max_episode_steps": 5}, "seed": 0}
    if how == "wrapper":
        scaled = functools.partial(gym.wrappers.TransformReward, func=lambda reward: reward / 10)
        env = inner = make_vec_env("rl_envs/Cliff-v0", wrapper_class=scaled, **options)
    else:
        inner = make_vec_env("rl_envs/Cliff-v0", **options)
        env = VecNormalize(inner, norm_obs=False)
    model = QLearning("TabularPolicy", env, seed=0).learn(100)
    assert model.history.returns == pytest.approx(inner.env_method("get_episode_rewards")[0])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_learning_notices_that_subprocess_envs_were_used_meanwhile():
    env = sb3_vector(lambda env: env, SubprocVecEnv, "rl_envs/Cliff-v0", 2, max_episode_steps=10)
    try:
        model = QLearning("TabularPolicy", env, seed=0).learn(6).learn(14, reset_num_timesteps=False)
        evaluate_policy(model.learn(6, reset_num_timesteps=False), env, 2)
        assert model.learn(20, reset_num_timesteps=False).history.lengths.tolist() == [10] * 4
    finally:
        env.close()


def test_the_number_of_envs_can_change():
    model = QLearning("TabularPolicy", "rl_envs/Cliff-v0", seed=0).learn(1000)
    table = model.q_table.copy()
    model.set_env(make_vec_env("rl_envs/Cliff-v0", 4))
    assert (model.q_table == table).all() and model.learn(1001, reset_num_timesteps=False).num_timesteps == 2004
    with pytest.raises(ValueError, match="observation spaces do not match"):
        model.set_env(gym.make("Taxi-v4"))


def test_tables_with_and_without_common_chances_share_the_fused_loop(learned):
    def make(second):
        chances = np.array([[[0.5, 0.5]], [second]])
        table = FiniteMDP.from_branches([1, 0], chances, [0, 1], [0.0, 1.0], False)
        return lambda: gym.wrappers.TimeLimit(FiniteEnv(table), 9)

    fused, stepped = (
        QLearning("TabularPolicy", DummyVecEnv([make([0.5, 0.5]), make([0.1, 0.9])]), seed=0, fuse=fuse).learn(400)
        for fuse in (True, False)
    )
    assert fused.compiled and learned(fused) == learned(stepped)
