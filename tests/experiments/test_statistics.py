import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rl_agents.experiments import statistics
from rl_agents.experiments.comparing import evaluation_points
from rl_agents.experiments.trainers import Episodes

DRAWS = {
    "normal": (lambda random, shape: random.normal(3, 2, shape), 3.0),
    "skewed": (lambda random, shape: -random.gamma(4, 1, shape), -4.0),
    "two outcomes": (lambda random, shape: np.where(random.random(shape) < 0.3, -500.0, -13.0), -159.1),
}


@pytest.mark.parametrize(
    ("kind", "n"), [("normal", 3), ("normal", 10), ("normal", 30), ("skewed", 30), ("two outcomes", 30)]
)
def test_intervals_cover_a_known_mean_about_95_percent_of_the_time(kind, n):
    draw, truth = DRAWS[kind]
    _, low, high = statistics.mean(draw(np.random.default_rng(1), (1500, n)))
    assert 0.925 < np.mean((low <= truth) & (truth <= high)) < 0.97  # the standard error is 0.006


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert statistics.interquartile_mean([[-100, 1, 2, 3], [4, 5, 6, 1000]]).value == 3.5


def test_its_interval_covers_the_truth():
    random = np.random.default_rng(2)
    estimates = [statistics.interquartile_mean(random.normal([[0], [1], [2]], 1, (3, 10))) for _ in range(300)]
    assert 0.91 < np.mean([low <= 1 <= high for _, low, high in estimates]) < 0.99


def test_equal_agents_are_rarely_told_apart():
    estimates = zip(*statistics.mean(np.random.default_rng(3).normal(size=(1000, 5))), strict=True)
    verdicts = [statistics.verdict(statistics.Estimate(*estimate), 5) for estimate in estimates]
    assert 0.92 < verdicts.count("inconclusive") / 1000 < 0.975


def test_few_runs_give_no_verdict_and_one_gives_no_interval():
    assert statistics.verdict(statistics.mean([4, 4]), 2) == "inconclusive"
    assert statistics.verdict(statistics.mean([4] * 5), 5) == "better"
    assert np.isnan(statistics.mean([4])[1:]).all()


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**12), st.none() | st.integers(1, 200))
def test_evaluation_points_rise_to_the_budget(total, n_evals):
    points = evaluation_points(total, n_evals)
    assert points[0] >= 1 and points[-1] == total and (np.diff(points) > 0).all() and len(points) <= (n_evals or 40)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(-5, 5)), min_size=1), st.integers(0, 40), st.integers(1, 20))
def test_online_means_match_a_plain_count(episodes, start, width):
    ends, returns = np.cumsum([length for length, _ in episodes]), np.array([r for _, r in episodes], float)
    inside, before = returns[(ends > start) & (ends <= start + width)], returns[ends <= start]
    expected = inside.mean() if len(inside) else before[-1] if len(before) else np.nan
    totals = Episodes(ends, returns)
    np.testing.assert_allclose(totals.mean_returns([start], [start + width]), [expected])


def scipys_interval(samples, statistic):
    """SciPy's percentile bootstrap with the same resamples, widened by SciPy's quantiles."""
    options = {"n_resamples": 1999, "axis": -1, "method": "percentile", "rng": np.random.default_rng(0)}
    value, n = statistic(*samples, axis=-1), samples[0].shape[-1]
    wider = np.sqrt(n / (n - 1)) * stats.t.ppf(0.975, len(samples) * (n - 1)) / stats.norm.ppf(0.975)
    bounds = stats.bootstrap(samples, statistic, **options).confidence_interval
    return value, *(value + wider * (bound - value) for bound in bounds)


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("shape", [(9,), (30,), (1000,), (4, 25)])
def test_the_interval_of_a_mean_is_scipys(kind, shape):
    values = DRAWS[kind][0](np.random.default_rng(4), shape)
    np.testing.assert_allclose(statistics.mean(values), scipys_interval([values], np.mean), rtol=1e-5)


def test_over_many_runs_it_differs_from_scipys_only_by_its_resamples():
    values = np.random.default_rng(5).exponential(size=3000)
    _, low, high = expected = scipys_interval([values], np.mean)
    assert statistics.mean(values) == pytest.approx(expected, abs=0.07 * (high - low))  # three standard errors


@pytest.mark.parametrize("shape", [(1, 2), (2, 5), (3, 11)])
def test_the_interval_of_an_interquartile_mean_is_scipys(shape):
    def trimmed(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis=axis)

    scores = list(np.random.default_rng(6).normal(size=shape))
    np.testing.assert_allclose(statistics.interquartile_mean(scores), scipys_interval(scores, trimmed), rtol=1e-5)


def test_students_quantile_is_scipys():
    degrees = [*range(1, 60), 99, 1000, 10**6]
    np.testing.assert_allclose([*map(statistics.student_quantile, degrees)], stats.t.ppf(0.975, degrees), rtol=1e-6)


def test_equal_runs_give_an_interval_of_no_width():
    assert len(set(statistics.mean([0.1] * 30))) == 1
