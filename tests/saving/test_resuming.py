"""A run that is cut, saved or copied, and continued ends as the uncut run does."""

import copy
import io
import pickle
import weakref

import cloudpickle
import gymnasium as gym
import joblib
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import rl_agents
from rl_agents import AGENTS, Every, QLearning, SarsaLambda

MDP, CLIFF = "rl_envs/RandomMDP-v0", "rl_envs/Cliff-v0"
POLICIES = {"TabularPolicy": {}, "LinearPolicy": {"features": "raw"}, "MlpPolicy": {"net_arch": [2]}}
ONLY = dict.fromkeys(("DynaQ", "UCB", "ThompsonSampling", "PrioritizedSweeping", "PosteriorSampling"), "TabularPolicy")
ONLY |= dict.fromkeys(("LinUCB", "LSTD", "GradientTD"), "LinearPolicy")
SMALL = {
    "FittedQ": {"learning_rate": None, "learning_starts": 5, "n_iterations": 2, "buffer_size": 16},
    "PosteriorSampling": {"resample_interval": 5, "n_sweeps": 2},
    "GradientTD": {"learning_rate": 0.001},
    "PPO": {"n_steps": 4, "batch_size": 4, "n_epochs": 2},
    "A2C": {"n_steps": 4},
    "DQN": {"buffer_size": 16, "learning_starts": 4, "batch_size": 2, "target_update_interval": 10, "n_steps": 3}
    | {"exploration_initial_eps": 0.3, "exploration_final_eps": 0.3},
}
CASES = [
    (cls.__name__, policy, {}, MDP)
    for cls in AGENTS.values()
    for policy in POLICIES
    if ONLY.get(cls.__name__, policy) == policy
] + [
    ("Sarsa", "TabularPolicy", {"n_steps": 3}, MDP),
    ("SarsaLambda", "LinearPolicy", {"trace": "true-online"}, MDP),
    ("QLearning", "TabularPolicy", {"learning_rate": "1/n", "epsilon": rl_agents.EpisodeSchedule(1, 0.8)}, MDP),
    ("DynaQ", "TabularPolicy", {"kappa": 0.1}, "rl_envs/Gambler-v0"),
    ("REINFORCE", "TabularPolicy", {"batch_episodes": 2, "discount_updates": True, "buffer_size": 4}, MDP),
    ("ActorCritic", "MlpPolicy", {"lam": 0.5, "discount_updates": True}, "Pendulum-v1"),
    ("PPO", "MlpPolicy", {}, "Pendulum-v1"),
    ("TDPrediction", "TabularPolicy", {"n_steps": 3, "target_update_interval": 5, "behavior_policy": "uniform"}, MDP),
    ("TDLambda", "TabularPolicy", {"trace": "offline"}, MDP),
    ("MCPrediction", "TabularPolicy", {"importance_sampling": "weighted"}, MDP),
    ("QLambda", "TabularPolicy", {}, "Blackjack-v1"),
    ("Sarsa", "TabularPolicy", {"exploration": "ucb", "epsilon": None}, MDP),
    ("ExpectedSarsa", "MlpPolicy", {"exploration": "softmax", "epsilon": None}, MDP),
    ("MonteCarlo", "TabularPolicy", {"behavior_policy": "exploration", "learning_rate": None}, MDP),
    ("TDLambda", "TabularPolicy", {"batch_episodes": 2, "learning_rate": 0.1}, MDP),
    ("LSTD", "TabularPolicy", {"lam": 0.5, "behavior_policy": "uniform"}, MDP),
]


def saved(model, **options):
    model.save(buffer := io.BytesIO(), **options)
    return buffer


def through_a_file(model):
    return type(model).load(saved(model), env=model.env, force_reset=False)


def through_get_env(model):
    return rl_agents.load(saved(model), env=model.get_env(), force_reset=False)


def through_a_load_with_no_env(model):
    loaded = type(model).load(saved(type(model).load(saved(model))))
    loaded.set_env(model.env, force_reset=False)
    return loaded


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


CUTS = through_a_file, through_get_env, through_a_load_with_no_env, copy.deepcopy, through_pickle


@pytest.mark.parametrize(("name", "policy", "settings", "env_id"), CASES)
def test_a_cut_run_ends_as_the_uncut_one(name, policy, settings, env_id, learned, interpreted):
    cls = getattr(rl_agents, name)
    constants = (
        {"epsilon": 0.3, "learning_rate": 0.01, "adaptive": True} if issubclass(cls, rl_agents.ValueAgent) else {}
    )
    settings = constants | SMALL.get(name, {}) | settings

    def new():
        env = gym.make(env_id, max_episode_steps=7)
        return cls(policy, env, policy_kwargs=POLICIES[policy], seed=3, **settings)

    whole, cut = new().learn(8 * len(CUTS) + 8), new().learn(8)
    for carry in CUTS:
        cut = carry(cut).learn(8, reset_num_timesteps=False)
    assert learned(cut) == learned(whole)
    assert np.array_equal(cut.history.errors, whole.history.errors, equal_nan=True)
    observation = whole.env.reset(seed=0)[0]
    assert [cut.predict(observation)[0] for _ in range(5)] == [whole.predict(observation)[0] for _ in range(5)]


VECTORS = {
    "plain": lambda: gym.make(CLIFF),
    "skipping frames": lambda: gym.wrappers.MaxAndSkipObservation(gym.make(CLIFF, obs_type="coords"), 2),
    "dummy": lambda: make_vec_env(MDP, 2, env_kwargs={"max_episode_steps": 7}),
    "normalized": lambda: VecNormalize(make_vec_env(MDP, 2, env_kwargs={"max_episode_steps": 7}), norm_obs=False),
    "native": lambda: gym.make_vec(MDP, 2, max_episode_steps=7),
    "sync": lambda: gym.make_vec(MDP, 2, "sync", max_episode_steps=7),
    "wrapped": lambda: gym.vector.VectorWrapper(gym.make_vec(MDP, 2, "sync", max_episode_steps=7)),
}


@pytest.mark.parametrize("kind", VECTORS)
def test_resuming_on_each_kind_of_env(kind, learned, interpreted):
    def new():
        env = VECTORS[kind]()
        kwargs = {"bins": 12} if kind == "skipping frames" else {}
        return SarsaLambda("TabularPolicy", env, learning_rate=0.1, epsilon=0.3, policy_kwargs=kwargs, seed=0)

    whole, cut = new().learn(14 * len(CUTS) + 14), new().learn(14)
    for carry in *CUTS[:-1], lambda model: pickle.loads(cloudpickle.dumps(model)):  # Gymnasium's hold closures
        cut = carry(cut).learn(14, reset_num_timesteps=False)
    assert learned(cut) == learned(whole)


def q_learning(env=CLIFF, **settings):
    return QLearning("TabularPolicy", env, **{"learning_rate": 0.5, "epsilon": 0.1, "seed": 0} | settings)


def test_a_compiled_run_resumes_in_a_worker_and_after_many_episodes(learned):
    model = through_a_file(q_learning().learn(1_500_000))
    assert len(model.history) > 65_536
    [resumed] = joblib.Parallel(2)([joblib.delayed(model.learn)(1000, reset_num_timesteps=False)])
    assert model.num_timesteps == 1_500_000 and resumed.compiled
    assert learned(resumed) == learned(q_learning().learn(1_501_000))


def test_a_copy_made_by_every_resumes_exactly(learned):
    copies = []
    whole = q_learning().learn(1000, Every(lambda model: copies.append(copy.deepcopy(model)), steps=777))
    assert learned(copies[0].learn(223, reset_num_timesteps=False)) == learned(whole)


def test_a_copy_keeps_attributes_and_shares_nothing():
    model = q_learning()
    model.note = ["mine"]
    twin = copy.deepcopy(model).learn(100)
    assert twin.note == ["mine"] and not model.q_table.any() and twin.env is not model.env


def test_a_new_env_begins_a_new_episode_even_without_force_reset():
    model = QLearning.load(saved(q_learning().learn(10)), gym.make(CLIFF), force_reset=False)
    assert model.learn(1, reset_num_timesteps=False).env.get_wrapper_attr("_elapsed_steps") == 1


def test_loading_a_seeded_agent_is_reproducible_however_it_gets_its_env(learned):
    file = saved(q_learning(MDP).learn(100))
    later = QLearning.load(file)
    later.set_env(gym.make(MDP))
    assert learned(later.learn(2000)) == learned(QLearning.load(file, MDP).learn(2000))
    assert learned(later) == learned(QLearning.load(file, MDP, force_reset=False).learn(2000))
    assert learned(QLearning.load(file, MDP, seed=1).learn(2000)) != learned(later)


def test_given_steps_resume_in_mid_episode(learned, interpreted):
    whole, cut = (SarsaLambda("TabularPolicy", CLIFF, seed=0) for _ in range(2))
    for model in whole, cut:
        model.update(36, 0, -1.0, 24, next_action=1)
    cut = SarsaLambda.load(saved(cut))
    for model in whole, cut:
        model.update(24, 1, -5.0, 25, terminated=True)
    assert learned(cut) == learned(whole)


def test_an_agent_is_freed_as_soon_as_it_is_dropped():
    """Waiting for the cycle collector would let a sweep's histories pile up."""
    model = q_learning().learn(100)
    model.get_env()
    reference = weakref.ref(model)
    del model
    assert reference() is None


class CenteredRule(rl_agents.ValueRule):
    """A user's rule with a number and an array of its own, which nothing declares to be saved."""

    balance: int = 0
    means: np.ndarray

    def update(self, step):
        self.balance -= 1
        self.means[step.action] += 0.1 * (step.reward - self.means[step.action])
        target = step.reward - self.means[step.action] + 0.001 * self.balance
        self.q.nudge(step.state, step.action, target - self.q.value(step.state, step.action))


class Centered(rl_agents.ValueAgent):
    rule = CenteredRule

    def parts(self, q):
        return {"means": np.zeros(q.n_outputs)}


def test_all_that_a_users_rule_holds_is_saved(learned, interpreted):
    whole, cut = (Centered("TabularPolicy", CLIFF, learning_rate=0.1, epsilon=0.5, seed=0) for _ in range(2))
    assert learned(through_a_file(cut.learn(30)).learn(30, reset_num_timesteps=False)) == learned(whole.learn(60))
    with pytest.raises(rl_agents.SavedFileError, match="holds a Centered, which is not built in"):
        rl_agents.load(saved(cut))
