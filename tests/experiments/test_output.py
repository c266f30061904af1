import csv
from html.parser import HTMLParser

import pytest

from rl_agents import QLearning, compare

NAMES = ["<b>x</b>", "=1+1", "[red]$\\frac$", "_hidden", '"><script>alert(1)</script>', "\x1b[2Jgone\n"]


@pytest.fixture(scope="module")
def results():
    return compare(dict.fromkeys(NAMES, QLearning), {"@<i>env</i>": "rl_envs/Cliff-v0"}, 3000, 3, n_jobs=1)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_in_the_terminal(results):
    text = results.summary()
    assert all(f"\n{name} " in text for name in NAMES[:-1]) and "\x1b" not in text and "\\x1b[2Jgone\\n" in text


def test_names_stay_text_in_the_report_which_stands_alone(results, tmp_path):
    text = results.report(tmp_path / "new" / "report.html", {NAMES[4]: b"GIF"}).read_text(encoding="utf-8")
    for page in Page(text), Page(results._repr_html_()):
        assert not page.tags & {"b", "i", "script"} and set(NAMES[:-1]) <= set(page.texts)
    assert [link[:11] for link in Page(text).links] == ["data:image/"] * 2
    assert all(fact in text for fact in ("0 to 2", "gamma=0.99", "rl_envs/Cliff-v0", "gymnasium"))


def test_the_csv_is_tidy_and_holds_no_formula(results, tmp_path):
    with results.to_csv(tmp_path / "curves.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len({(row["agent"], row["seed"], row["step"]) for row in rows}) == len(rows) == len(NAMES) * 3 * 10
    assert {row["env"] for row in rows} == {"'@<i>env</i>"}
    finals = [float(row["policy_return"]) for row in rows if (row["agent"], row["step"]) == ("'=1+1", "3000")]
    assert finals == results.final_returns["=1+1"].tolist()


def test_names_stay_text_in_plots(results, tmp_path):
    figure = results.plot(tmp_path / "curves.svg")
    assert [text.get_text() for text in figure.legends[0].get_texts()][:5] == NAMES[:5]
    assert "<script" not in (tmp_path / "curves.svg").read_text(encoding="utf-8")
    assert figure.axes[0].lines[0].get_ydata()[-1] == results.final_returns[NAMES[0]].mean()


def test_a_run_in_which_no_episode_ends_can_be_reported(tmp_path):
    results = compare([QLearning], "rl_envs/Cliff-v0", 1, 1, n_jobs=1)
    assert results.to_csv(tmp_path / "curves.csv").read_text().splitlines()[1].split(",")[4:6] == ["-500.0", ""]
    assert "-500.0" in results.report(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("method", "name"), [("to_csv", "curves.csv"), ("report", "report.html")])
def test_a_full_disk_leaves_the_earlier_file_whole(results, tmp_path, method, name):
    resource = pytest.importorskip("resource")
    write, limits = getattr(results, method), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = write(tmp_path / name).read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(OSError):
            write(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_table_never_replaces_a_file_of_another_kind(results, tmp_path):
    page = results.report(tmp_path / "results")
    with pytest.raises(FileExistsError, match="a web page"):
        results.to_csv(page)
