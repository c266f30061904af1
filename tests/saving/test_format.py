"""Files in formats 1 and 2 keep loading, and mean what they meant."""

import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rl_agents

FOLDER = Path(__file__).parent / "format_1"
FORMAT_2 = Path(__file__).parent / "format_2"
NAMES = sorted(path.stem for path in FOLDER.glob("*.zip"))


def in_format_2(file, name):
    """The contents of a kept file, with the changes that docs/saving.md lists for format 2."""
    column = "policies" if name in ("mc-prediction", "td-prediction", "td-lambda") else "masks"

    def renamed(text):
        for old, new in ("/yardstick/", "/error_meter/"), ("/options/", f"/{column}/"), ('"format": 1', '"format": 2'):
            text = text.replace(old, new)
        return re.sub(r'(\["values", \{.*?\}\])', r'\1, ["positions", null], ["by_episode", false]', text)

    manifest = json.loads(renamed(file["agent.json"].decode()))
    contents = {renamed(key): file[key] for key in file}
    if "masks/forbidden" in contents:
        manifest["numbers"]["masks/vary"] = False
        manifest["arrays"].insert(manifest["arrays"].index("masks/forbidden") + 1, "masks/known")
        contents["masks/known"] = np.ones(len(contents["masks/forbidden"]), bool)
    return contents | {"agent.json": json.dumps(manifest)}


@pytest.mark.parametrize("name", NAMES)
def test_a_kept_file_answers_as_it_did_and_goes_on_learning(name, interpreted):
    answers, model = json.loads((FOLDER / "answers.json").read_text())[name], rl_agents.load(FOLDER / name)
    assert type(model) is rl_agents.AGENTS[name] and model.num_timesteps == 80
    assert model.history.returns.tolist() == answers["returns"]
    assert model.value(answers["observations"]) == pytest.approx(answers["values"], rel=1e-4, abs=1e-6)
    actions = model.predict(answers["observations"], deterministic=True)[0]
    assert actions == pytest.approx(np.array(answers["actions"]), rel=1e-4, abs=1e-6)
    model.set_env(gym.make(model.env_id, **answers["env"]))
    assert model.learn(16, reset_num_timesteps=False).num_timesteps >= 96


@pytest.mark.parametrize("name", NAMES)
def test_loading_with_no_env_and_saving_again_loses_nothing(name, tmp_path):
    rl_agents.load(FOLDER / name).save(tmp_path / name)
    with np.load(FOLDER / f"{name}.zip") as kept, np.load(tmp_path / f"{name}.zip") as again:
        kept = in_format_2(kept, name)
        before, after = (json.loads(file["agent.json"]) for file in (kept, again))
        assert all(setting in after["settings"]["items"] for setting in before.pop("settings")["items"])
        assert before == {key: after[key] for key in before}
        for key in before["arrays"]:
            np.testing.assert_array_equal(again[key], kept[key], strict=True)


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_2.glob("*.zip")))
def test_a_kept_file_goes_on_learning_by_the_defaults_of_its_day(name, interpreted):
    answers = json.loads((FORMAT_2 / "answers.json").read_text())[name]
    env = gym.make(rl_agents.load(FORMAT_2 / name).env_id, max_episode_steps=9)
    model = rl_agents.load(FORMAT_2 / name, env=env, seed=1).learn(80)
    assert model.q_values(answers["observations"]) == pytest.approx(np.array(answers["values"]), rel=1e-4, abs=1e-6)
