"""The compile cache never serves the wrong code, and nothing depends on it."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rl_agents

SCRIPT = """import sys, rl_agents
model = rl_agents.QLearning("TabularPolicy", "rl_envs/Cliff-v0", seed=0).learn(300)
print(model.q_table.sum(), model.compiled, "numba" in sys.modules)"""


def start(folder, cache, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"} | variables
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    total, fused, compiled = process.communicate()[0].split()
    assert fused == "True"
    return float(total), compiled == "True"


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A copy of the source, a cache that three processes filled at once, and their result."""
    source, cache = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("cache")
    for package in "rl_agents", "rl_envs":
        shutil.copytree(
            Path(rl_agents.__file__).parents[1] / package, source / package, ignore=shutil.ignore_patterns("*.pyc")
        )
    (total,) = {finish(process)[0] for process in [start(source, cache) for _ in range(3)]}
    return source, cache, total


def test_a_warm_cache_needs_no_compiler(warm):
    source, cache, total = warm
    assert finish(start(source, cache)) == (total, False)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("rl_agents/rules/q_learning.py", "error = step.reward +", "error = 2 * step.reward +"),
        ("rl_agents/rules/choices.py", "random.below(ties)", "random.below(1)"),
        ("rl_envs/dynamics.py rl_envs/finite.py", "rewards[outcome]", "rewards[outcome] * 2"),
        ("rl_envs/compiled/random.py", "0xA0761D6478BD642F", "0xA0761D6478BD6431"),
    ],
)
def test_an_edit_anywhere_is_compiled(warm, tmp_path, file, old, new):
    source, cache, total = warm
    edited = shutil.copytree(source, tmp_path / "edited")
    for name in file.split():  # a twin is used only while it agrees with its env
        text = (edited / name).read_text(encoding="utf-8")
        assert old in text
        (edited / name).write_text(text.replace(old, new), encoding="utf-8")
    changed, _ = finish(start(edited, cache))
    assert changed != total
    assert changed == finish(start(edited, cache, NUMBA_DISABLE_JIT="1"))[0]


def test_a_damaged_cache_is_replaced(warm, tmp_path):
    source, cache, total = warm
    damaged = shutil.copytree(cache, tmp_path / "damaged")
    for file in (damaged / "rl-classics").iterdir():
        file.write_bytes(file.read_bytes()[:-50] + bytes(50))
    assert finish(start(source, damaged)) == (total, True)
    assert finish(start(source, damaged)) == (total, False)


def test_nothing_need_be_writable(warm, tmp_path):
    source, _, total = warm
    (tmp_path / "file").touch()
    before = sorted(source.rglob("*"))
    assert finish(start(source, tmp_path / "file" / "cache")) == (total, True)
    assert sorted(source.rglob("*")) == before


def test_plain_python_gives_the_same_result(warm):
    source, cache, total = warm
    assert finish(start(source, cache, NUMBA_DISABLE_JIT="1")) == (total, False)


MATHS = """import math, sys, numpy as np
from rl_envs.compiled import Array, Kernel, Part

class Maths(Part, trusted=True):
    table: Array

    def fill(self) -> None:
        for i in range(len(self.table)):
            row, x = self.table[i], self.table[i, 0]
            row[1], row[2], row[3], row[4] = math.sin(x), math.cos(x + 1), math.exp(x), math.log(x)
            row[5], row[6], row[7] = math.tanh(x), math.log1p(x), x**x
            single = np.float32(x)
            row[8], row[9], row[10] = math.exp(single), math.log(single), single**single

maths = Maths(table=np.random.default_rng(0).uniform(0, 7, (20_000, 11)))
Kernel(maths, "fill").call()
np.save(sys.argv[1], maths.table)
print("numba" in sys.modules)
"""


def test_cold_and_warm_starts_use_the_maths_functions_that_python_uses(tmp_path):
    (tmp_path / "maths.py").write_text(MATHS)
    place = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    for name, compiles in ("cold", b"True"), ("warm", b"False"):
        assert subprocess.check_output([sys.executable, "maths.py", name], **place).strip() == compiles
    cold, warm = np.load(tmp_path / "cold.npy"), np.load(tmp_path / "warm.npy")
    np.testing.assert_array_equal(cold, warm)
    for x, *found in warm[:, :8].tolist():
        assert found == [math.sin(x), math.cos(x + 1), math.exp(x), math.log(x), math.tanh(x), math.log1p(x), x**x]


@pytest.mark.parametrize("before", ["", "gc.disable(); gc.freeze()"])
def test_importing_leaves_garbage_collection_as_it_was(before):
    state = "(gc.isenabled(), gc.get_freeze_count() > 0)"
    code = f"import gc\n{before}\nstate = {state}\nimport rl_agents\nassert state == {state}"
    subprocess.run([sys.executable, "-c", code], check=True)
