"""Save small agents with default settings, with what they then go on to learn, for `test_format.py`.

    python tests/saving/format_2/make.py

These files stand for users' files, which hold the defaults of their day. Do not make them again when a default changes.
"""

import json
from pathlib import Path

import gymnasium as gym

import rl_agents

TABLE = {"policy": "TabularPolicy", "env": "rl_envs/Grid4x3-v0"}
NETWORK = {"policy": "MlpPolicy", "env": "CartPole-v1", "policy_kwargs": {"net_arch": [4]}}
SETTINGS = {"dyna-q": TABLE, "monte-carlo": NETWORK, "double-q-learning": NETWORK, "sarsa-lambda": NETWORK}


def main():
    answers, folder = {}, Path(__file__).parent
    for name, settings in SETTINGS.items():
        env = gym.make(settings["env"], max_episode_steps=9)
        rl_agents.AGENTS[name](**settings | {"env": env}, seed=0).learn(80).save(folder / name)
        model = rl_agents.load(folder / name, env=env, seed=1).learn(80)
        model.observation_space.seed(0)
        batch = [model.observation_space.sample().tolist() for _ in range(4)]
        answers[name] = {"observations": batch, "values": model.q_values(batch).tolist()}
    lines = (f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
