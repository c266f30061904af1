import math

import numpy as np
import pytest
from pytest import approx

from rl_agents.planning import policy_evaluation, solve

SMALL = tuple(
    [
        "###......F",
        "##.......F",
        "#........F",
        "#....#####",
        "#...######",
        "#...######",
        "....######",
        "....######",
        "#...######",
        "#SSS######",
    ]
)
TRACK = "#..F\n#..F\n#..#\n#SS#\n"


@pytest.mark.parametrize(
    ("noise", "best", "uniform"), [(0, [5, 6, 6], 298.6687), (0.1, [5.864607, 6.547883, 6.564516], 312.2691)]
)
def test_expected_steps_on_the_small_track(noise, best, uniform, make):
    env = make("Racetrack", noise=noise)
    assert env.layout == SMALL
    assert -solve(env).v[env.state_of(9, [1, 2, 3])] == approx(best, abs=1e-6)
    assert -policy_evaluation(env).start_value == approx(uniform, abs=1e-4)


def drive(track, row, column, up, right, action, limit):
    """One move by the written rules: the car afterwards, or None for a crash."""
    new = min(max(up + action // 3 - 1, 0), limit), min(max(right + action % 3 - 1, 0), limit)
    up, right = new if any(new) else (up, right)
    r, c, most = row, column, max(up, right)
    for k in range(1, most + 1):
        r, c = row - math.floor(k * up / most + 0.5), column + math.floor(k * right / most + 0.5)
        if r < 0 or c >= len(track[0]) or track[r][c] == "#":
            return None
        if track[r][c] == "F":
            break
    return r, c, up, right


@pytest.mark.parametrize(("layout", "limit"), [("narrow", 4), ("wide", 4), (["S.#.F", "..S.."], 7)])
def test_the_table_follows_the_rules(layout, limit, make):
    env, random = make("Racetrack", layout=layout, noise=0.25, max_speed=limit), np.random.default_rng(0)
    for state, action in random.integers([env.mdp.n_states, 9], size=(300, 2)):
        car, expected, found = env.car(state), np.zeros(env.mdp.n_states), np.zeros(env.mdp.n_states)
        if env.layout[car[0]][car[1]] == "F":
            continue
        for chance, taken in (0.75, action), (0.25, 4):
            after = drive(env.layout, *car, taken, limit)
            expected += chance * (env.mdp.start if after is None else np.arange(len(found)) == env.state_of(*after))
        for chance, following, reward, ended in env.mdp.outcomes(state, action):
            row, column, *_ = env.car(following)
            assert (reward, ended) == (-1, env.layout[row][column] == "F")
            found[following] += chance
        assert np.allclose(found, expected)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TRACK.replace("\n", "\r\n"),
        TRACK.lower(),
        "\n  " + TRACK.replace("\n", " \n\n  "),
        "\n".join(map(" ".join, TRACK.split())),
        TRACK.replace("#", "X").replace("F", "G"),
        "4,4\n" + TRACK,
    ],
)
def test_a_track_file_as_people_type_it(text, make, tmp_path):
    (path := tmp_path / "track.txt").write_bytes(text.encode())
    assert make("Racetrack", layout=path).layout == tuple(TRACK.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("  ..F\n ...\nSS.", "indented unevenly"),
        ("#  F\n#S #", "spaces"),
        ("5,4\n" + TRACK, "says that it is 5 by 4"),
        ("\n4,4\n" + TRACK.replace("S", "?"), "line 6"),
        ("S.\n.F", "only up and right"),
        ("track.txt", "pass Path"),
    ],
)
def test_a_doubtful_track_is_refused_with_the_cause(text, cause, make):
    with pytest.raises(ValueError, match=cause):
        make("Racetrack", layout=text)
