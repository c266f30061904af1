import contextlib
import importlib
import os
import subprocess
import sys
import threading
import time
import uuid
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from rl_agents import QLearning, Transition, ValueAgent, ValueRule, compare
from rl_envs import tabulate

Q = partial(QLearning, "TabularPolicy")
ENVS = ["rl_envs/Cliff-v0", "FrozenLake-v1"]


def without_times(results):
    return repr({name: [run._replace(seconds=None) for run in runs] for name, runs in results.runs.items()})


@pytest.mark.filterwarnings("error:Runs are done in this process")
def test_results_are_identical_for_any_number_of_workers():
    agents = {"partial": Q, "lambda": lambda env, seed: Q(env, seed=seed, gamma=0.9)}
    one, two = (without_times(compare(agents, ENVS, 5000, 9, n_jobs=n_jobs)) for n_jobs in (1, 2))
    assert one == two


@pytest.mark.filterwarnings("error:Runs are done in this process")
def test_a_rule_that_no_worker_could_import_runs_on_them():
    class Rule(ValueRule):
        def update(self, step: Transition) -> None:
            best_next = 0.0 if step.terminated else self.value(step.next_state)
            error = step.reward + self.gamma * best_next - self.q.value(step.state, step.action)
            self.q.nudge(step.state, step.action, error)

    class Mine(ValueAgent):
        rule = Rule

    settings = {"learning_rate": 0.5, "epsilon": 0.1}
    agents = {"mine": partial(Mine, "TabularPolicy", **settings), "q": partial(Q, **settings)}
    online = compare(agents, ENVS[0], 5000, 2, n_jobs=2).online_returns
    assert online["mine"].tolist() == online["q"].tolist()


def test_an_agent_that_cannot_be_sent_says_what_to_do():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="n_jobs=1"):
        compare({"q": lambda env, seed: lock and Q(env, seed=seed)}, ENVS[0], 10, 2, n_jobs=2)


PAYING = """
import os
import gymnasium as gym
import numpy as np

PAY, JACKPOT, NOISE = 1.0, 0.0, np.random.default_rng(0)

class Paying(gym.Env):
    observation_space, action_space, factor = gym.spaces.Discrete(1), gym.spaces.Discrete(2), 1.0

    def __init__(self, scale=1.0):
        self.scale, self.steps = scale * float(os.environ.get("SCALE", 1)), 0
        if os.path.exists("scale.txt"):
            with open("scale.txt") as file:
                self.scale = float(file.read())

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, action * (PAY * self.factor * self.scale + JACKPOT * (self.steps > 1500)), True, False, {}

class Noisy(Paying):
    def step(self, action):
        return 0, NOISE.random(), True, False, {}

class Pickled(Paying, gym.utils.EzPickle):
    def __init__(self):
        Paying.__init__(self)
        gym.utils.EzPickle.__init__(self)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A user's module. Workers are already running, from before it existed."""
    compare({"q": Q}, ENVS[0], 10, 2, n_jobs=2)
    (tmp_path / f"{(name := f'paying_{uuid.uuid4().hex}')}.py").write_text(PAYING)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module(name)


def scores_on_workers(env):
    return compare({"q": Q}, env, 2000, 4, n_jobs=2, n_evals=1, n_eval_episodes=2).final_returns["q"].tolist()


@pytest.mark.parametrize("edit", ["global", "class attribute", "late reward", "registered id"])
def test_what_workers_would_get_wrong_is_run_here(module, edit, monkeypatch):
    env = module.Paying
    if edit == "registered id":
        monkeypatch.setitem(
            gym.registry, "Paying-v0", gym.envs.registration.EnvSpec("Paying-v0", env, kwargs={"scale": 5})
        )
        env = partial(gym.make, "Paying-v0")
    else:
        setattr(*{"global": (module, "PAY", 5), "late reward": (module, "JACKPOT", 4)}.get(edit, (env, "factor", 5)))
    with pytest.warns(match="Runs are done in this process"):
        assert scores_on_workers(env) == [5] * 4


@pytest.mark.filterwarnings("error:Runs are done in this process")
def test_workers_follow_the_environment_the_folder_and_an_edited_instance(module, tmp_path, monkeypatch):
    assert scores_on_workers(module.Paying) == [1] * 4
    monkeypatch.setenv("SCALE", "2")
    assert scores_on_workers(module.Paying) == [2] * 4
    monkeypatch.delenv("SCALE")
    assert scores_on_workers(lambda: gym.wrappers.RecordEpisodeStatistics(module.Paying())) == [1] * 4
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scale.txt").write_text("3")
    assert scores_on_workers(module.Paying) == [3] * 4
    edited = module.Pickled()
    edited.scale = 4
    assert scores_on_workers(edited) == [4] * 4


@pytest.mark.filterwarnings("error:Runs are done in this process")
def test_a_modules_generator_gives_the_same_runs_on_workers(module):
    module.NOISE.random(3)
    one, two = (compare({"q": Q}, module.Noisy, 100, 6, n_jobs=n, n_eval_episodes=2) for n in (1, 2))
    assert without_times(one) == without_times(two) and len(set(two.online_returns["q"])) == 6


@pytest.mark.filterwarnings("error:Runs are done in this process")
def test_a_scripts_env_stays_on_the_workers_when_it_is_sent_again():
    exec(PAYING, script := {"__name__": "__main__"})
    assert scores_on_workers(script["Noisy"]) == scores_on_workers(script["Noisy"]())
    script["PAY"] = 5.0
    assert scores_on_workers(script["Paying"]) == [5] * 4


@contextlib.contextmanager
def process(*arguments, folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], cwd=folder, **quiet) as started:
        try:
            yield started
        finally:
            started.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_dask_cluster_survives_a_worker_that_dies_mid_run(tmp_path):
    distributed = pytest.importorskip("distributed")
    contact, death = tmp_path / "scheduler.json", tmp_path / "death"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact
    here = os.getpid()

    def fatal(env, seed):
        if seed == 5 and os.getpid() != here and not death.exists():
            death.touch()
            os._exit(9)
        return Q(env, seed=seed)

    with contextlib.ExitStack() as stack:
        stack.enter_context(process("distributed.cli.dask_scheduler", *local, "--port", 0, folder=tmp_path))
        options = "--no-nanny", "--nthreads", 2, "--local-directory", tmp_path
        workers = [
            stack.enter_context(process("distributed.cli.dask_worker", *local, *options, folder=tmp_path))
            for _ in range(2)
        ]
        wait_until(contact.exists)
        with distributed.Client(scheduler_file=str(contact), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        results = compare({"q": fatal}, ENVS[0], 20_000, 12, scheduler=address)
        assert [worker.poll() for worker in workers] in ([9, None], [None, 9])
    assert without_times(results) == without_times(compare({"q": Q}, ENVS[0], 20_000, 12, n_jobs=1))


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_workers_take_a_tabulated_env_and_a_bare_class_gets_a_table_over_integers():
    class Walk(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 3, (1,), int), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.x = 0
            return np.array([0]), {}

        def step(self, action):
            self.x += action
            return np.array([self.x]), -1.0, self.x == 3, False, {}

    results = compare([QLearning], tabulate(Walk()), 500, n_seeds=2, n_jobs=2)
    assert results.final_returns["QLearning"].tolist() == [-3, -3]
    assert results.outcomes[0].settings["policy"] == "TabularPolicy"
