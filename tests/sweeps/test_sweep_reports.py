"""Intervals against independent answers, and the files of a report."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from scipy import stats

from pomdp_agents.evaluation.references import references
from pomdp_agents.sweeps.description import read_sweep
from pomdp_agents.sweeps.estimates import (
    SeedMean,
    Yardstick,
    over_episodes,
    paired_difference,
    regret,
    yardstick,
)
from pomdp_agents.sweeps.findings import Findings
from pomdp_agents.sweeps.planning import Plan
from pomdp_agents.sweeps.plots import every_plot, plot_learning, pooled
from pomdp_agents.sweeps.store import Store
from pomdp_agents.sweeps.tables import each_seed

SWEEPS = Path(__file__).parents[2] / "benchmarks/sweeps"
UNPUBLISHED = ".csv", ".pdf", ".tex", ".pyc", ".nbi", ".nbc"
AWKWARD = ["=1+1", "[a](b) | *c* <d> `e` &amp;", r"_x \input{y} $\frac$ 5% #1 ~^--", "../../up"]


def test_the_interval_is_students_over_the_seeds():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4, 1)) + 0.1 * rng.normal(size=(4, 50))
    expected = stats.ttest_1samp(table.mean(axis=1), 0).confidence_interval()
    assert over_episodes(list(table)).interval == pytest.approx(expected)


@pytest.mark.parametrize("between_seeds", [0.0, 0.1, 1.0])
def test_intervals_cover_the_truth_however_much_seeds_differ(between_seeds):
    rng = np.random.default_rng(0)
    tables = between_seeds * rng.normal(size=(1500, 3, 1)) + rng.normal(size=(1500, 3, 50))
    intervals = np.array([over_episodes(list(table)).interval for table in tables])
    assert 0.935 < np.mean((intervals[:, 0] < 0) & (intervals[:, 1] > 0)) < 0.995


def test_seeds_that_agree_do_not_claim_certainty():
    perfect = [np.ones(20)] * 3
    wilson = stats.binomtest(60, 60).proportion_ci(method="wilson")
    assert over_episodes(perfect, rate=True).interval == pytest.approx(wilson)
    low, high = paired_difference(perfect, perfect, rate=True).interval
    assert -low == high > 1 - wilson.low
    always_ahead = paired_difference(perfect, [np.zeros(20)] * 3, rate=True)
    assert 0.8 < always_ahead.interval[0] < always_ahead.interval[1] == 1


@pytest.mark.parametrize("pairs", [1, 3, 10, 40])
def test_paired_success_intervals_cover_the_truth_95_times_in_100(pairs):
    """Every outcome is weighed by its probability, for each probability of a win and of a loss."""
    counts = [(w, n - w, pairs - n) for n in range(pairs + 1) for w in range(n + 1)]
    outcomes = [np.repeat([1, -1, 0], each) for each in counts]
    ends = [paired_difference([each > 0], [each < 0], rate=True).interval for each in outcomes]
    low, high = np.transpose(ends)
    grid = [0, *np.geomspace(0.001, 0.05, 8), *np.linspace(0.07, 0.99, 19)]
    for win, loss in ((win, loss) for win in grid for loss in grid if win + loss < 1):
        weights = stats.multinomial.pmf(counts, pairs, [win, loss, 1 - win - loss])
        assert weights @ ((low <= win - loss) & (win - loss <= high)) >= 0.95


def test_four_wins_to_none_are_not_significant():
    assert stats.binomtest(4, 4).pvalue > 0.05
    assert paired_difference([np.ones(200)], [np.arange(200) >= 4], rate=True).interval[0] < 0


def test_pairing_cancels_the_luck_of_shared_episodes():
    rng = np.random.default_rng(0)
    luck = 10 * rng.normal(size=(3, 80))
    better = luck[:, :50] + 0.5 + 0.01 * rng.normal(size=(3, 1))
    expected = stats.ttest_rel(better.mean(axis=1), luck[:, :50].mean(axis=1))
    found = paired_difference(list(better), list(luck))
    assert found.interval == pytest.approx(expected.confidence_interval())


def test_regret_names_what_it_is_measured_from():
    known = references()
    assert yardstick(known["pomdp/Tiger-v0"])[:2] == ("optimum", pytest.approx(3.7702, abs=1e-4))
    assert yardstick(known["pomdp/Tag-v0"]).title == "lower bound on the optimum"
    assert yardstick(known["pomdp/PocMan-v0"]).title == "best planner"
    assert regret(SeedMean(2, (-1, 5), 3), Yardstick("", 10, 4)) == (8, (3, 13), 3)


@pytest.fixture
def quick(tmp_path):
    shutil.unpack_archive(SWEEPS / "quick.zip", tmp_path / "quick")
    return tmp_path / "quick"


@pytest.mark.parametrize("archive", sorted(SWEEPS.glob("*.zip")), ids=lambda path: path.stem)
def test_report_rebuilds_the_published_page(archive, command, tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # which is most of the time
    assert command("report", shutil.copy(archive, tmp_path))[0] == 0
    rebuilt, published = (place / archive.stem / "report" for place in (tmp_path, SWEEPS))
    page = (rebuilt / "report.md").read_text("utf-8")
    assert page == (published / "report.md").read_text("utf-8")
    for name in re.findall(r"\]\((.+)\)", page):
        assert (published / name).read_bytes().startswith(b"\x89PNG")


def test_the_benchmarks_stay_small():
    files = (x for x in SWEEPS.parent.rglob("*") if x.is_file() and x.suffix not in UNPUBLISHED)
    assert sum(each.stat().st_size for each in files) < 3_000_000


def test_an_archive_may_hold_the_folder_itself(quick):
    zipped = Path(shutil.make_archive(quick, "zip", quick.parent, quick.name))
    assert Findings.read(Store(zipped)).rows == Findings.read(Store(quick)).rows


def test_each_seeds_row_is_the_mean_of_its_run_file(quick):
    rows = [(row[2], row[5].mean) for row in each_seed(Findings.read(Store(quick))).rows]
    runs = [json.loads(path.read_bytes()) for path in quick.glob("finished/*.json")]
    means = [(run["settings"]["seed"], np.mean(run["scores"][0]["returns"])) for run in runs]
    assert np.array(sorted(rows)) == pytest.approx(np.array(sorted(means)))


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(SWEEPS.glob("*.toml")), ids=lambda path: path.stem)
def test_every_entry_of_a_published_sweep_can_be_made(path):
    sweep = read_sweep(path, {})
    plan, runs = Plan(sweep), sum(len(pair.agent.seeds) for pair in sweep.pairs)
    assert len({job.run.key for pair in sweep.pairs for job in plan.jobs(pair)}) == runs


def curves(folder, environment):
    rows = Findings.read(Store(folder)).by_environment[environment]
    return plot_learning(list(rows.values()), list(rows)).axes


def test_the_plot_shows_the_run_files_own_figures(quick):
    paths = sorted(quick.glob("finished/Tiger*ppo*"))
    runs = [json.loads(path.read_bytes()) for path in paths]
    runs = [run for run in runs if run["resolved"]["representation"] == "belief"]
    training, scoring = curves(quick, "Tiger")
    stages = [[s["discounted_returns"] for s in r["checkpoints"] + r["scores"]] for r in runs]
    line = [each for each in scoring.lines if each.get_linestyle() == "-"][-1]
    assert list(line.get_xdata()) == [10_240, 20_480, 40_960]
    assert line.get_ydata() == pytest.approx(np.mean(stages, axis=(0, 2)))
    line = [each for each in training.lines if each.get_linestyle() == "-"][-1]
    assert line.get_ydata()[-1] == pytest.approx(
        np.mean([pooled(r["training_curve"])[-1, 2] for r in runs])
    )


def test_a_point_of_few_episodes_joins_its_neighbour():
    curve = [[10, 1, 100, 200], [20, 99, 0, 0], [30, 500, 1, 2], [40, 75, 4, 8], [50, 25, 8, 16]]
    assert pooled(curve).tolist() == [[20, 100, 1, 2], [30, 500, 1, 2], [50, 100, 5, 10]]
    assert pooled([[7, 1, 3, 4]]).tolist() == [[7, 1, 3, 4]]


def test_random_play_does_not_flatten_the_scores(quick):
    for path in quick.glob("finished/Tiger*random*"):
        run = json.loads(path.read_bytes())
        run["scores"][0]["discounted_returns"] = [-1e6] * 200
        path.write_text(json.dumps(run))
    training, scoring = curves(quick, "Tiger")
    assert training.get_yscale() == "symlog"
    assert training.get_ylim()[0] < -1e6
    assert -100 < scoring.get_ylim()[0] < 3.77 < scoring.get_ylim()[1]


def test_names_stay_text(bench, project, command, monkeypatch):
    agents = ", ".join(f"{{ name = 'mine:Wanderer', label = '{label}' }}" for label in AWKWARD)
    place = f"../{AWKWARD[2]}"
    sweep = f"environments = [{{ name = 'Tiger', label = '{place}' }}]\nagents = [{agents}]"
    bench(sweep, "--seeds", 1, "--episodes", 5, "--steps", 50)
    before = set(project.parent.rglob("*"))
    monkeypatch.setattr("pomdp_agents.sweeps.report.every_plot", every_plot)
    status, printed, _ = command("report", "out", "--baseline", AWKWARD[0])
    report = project / "out/report"
    assert status == 0
    assert all(label in printed for label in AWKWARD)
    assert {path.parent for path in set(project.parent.rglob("*")) - before} == {report}

    tokens = MarkdownIt("js-default", {"html": True}).parse(
        (report / "report.md").read_text("utf-8")
    )
    inline = [token.children for token in tokens if token.children]
    assert {each.type for children in inline for each in children} == {"text", "image"}
    assert {place, *AWKWARD} <= {children[0].content for children in inline}

    with (report / "differences.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["agent"], row["baseline"]) for row in rows] == [(x, "'=1+1") for x in AWKWARD[1:]]

    latex = (report / "returns.tex").read_text("utf-8").splitlines()
    assert latex[-5].startswith(r"{[}a](b) \textbar{} {*}c{*} \textless{}d\textgreater{}")
    assert latex[-4].startswith(
        r"\_x \textbackslash{}input\{y\} \$\textbackslash{}frac\$ 5\% \#1 "
        r"\textasciitilde{}\textasciicircum{}-{}- & "
    )

    bench("environments = ['Tiger']\nagents = ['random']", "--episodes", 1)
    assert not list(report.glob("curves*"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda run: run.update(version=3), "upgrade pomdp-gym"),
        (lambda run: run.pop("scores"), "scores Field required"),
        (lambda run: run["settings"].update(seed=9), "its settings are not"),
        (lambda run: run["scores"][0]["returns"].pop(), "must have 200 entries"),
        (lambda run: run["scores"][0]["returns"].append(None), "a valid number"),
    ],
)
def test_report_refuses_a_damaged_run_file(command, quick, change, cause):
    path = min(quick.glob("finished/*"))
    run = json.loads(path.read_bytes())
    change(run)
    path.write_text(json.dumps(run))
    status, _, message = command("report", quick)
    assert status == 2
    assert path.name in message
    assert cause in message


def test_report_refuses_a_folder_with_no_sweep(command, tmp_path):
    assert "holds no sweep" in command("report", tmp_path)[2]
