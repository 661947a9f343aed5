"""`pomdp-gym tune`, on a problem whose best setting is known."""

import json
import sys
import tomllib
from pathlib import Path

import pytest

PEAK = "mine.py:Peak", "--agent", "mine.py:Dial", "--episodes", 1


@pytest.fixture
def tune(bench, command):
    def run(*words, out="out", status=0):
        ended, printed, messages = command("tune", *words, "--out", out, "--json")
        assert ended == status, messages
        return messages if status == 2 else json.loads(printed)

    return run


def points(folder):
    cells = json.loads(Path(folder, "sweep.json").read_bytes())["cells"]
    return [cell["agent_point"] for cell in cells]


def test_the_best_settings_are_found_and_run_as_a_sweep(tune, bench, command, run_files):
    found = tune(*PEAK, "--search", "level=-9.0..9.0", "--set", "mode=b", "--trials", 30)
    levels = [point["level"] for point in points("out")[1:]]
    best = min(levels, key=lambda level: abs(level - 0.7))
    assert (found["trials"], found["settings"]) == (30, {"mode": "b", "level": best})
    assert (found["untuned_score"], found["score"]) == pytest.approx((-0.7, -abs(best - 0.7)), 1e-3)
    # Of uniform draws, two in nine would come this near.
    assert sum(abs(level - 0.7) < 2 for level in levels[-15:]) >= 7
    assert {(x["settings"]["tuning"], x["settings"]["seed"]) for x in run_files()} == {
        (True, 10000)
    }
    assert "holds a search" in command("bench", found["sweep"], "--out", "out")[2]
    (gain,) = bench(None, Path(found["sweep"]).rename("best.toml"))["differences"]
    assert (gain["seeds"], gain["return"]) == (3, pytest.approx(found["score"] + 0.7))


def test_a_search_in_parts_is_the_same_search(tune, project):
    words = *PEAK, "--search", "level=0.01..9.0", "--search", "mode=a,b"
    tune(*words, "--trials", 13, out="whole")
    tune(*words, "--trials", 5)
    stored = {path: path.stat().st_mtime_ns for path in project.glob("out/finished/*")}
    tune(*words, "--trials", 13)
    assert points("out") == points("whole")
    assert all(path.stat().st_mtime_ns == time for path, time in stored.items())
    assert "another sweep or search" in tune(*PEAK, "--search", "level=1..2", status=2)
    assert points("out") == points("whole")


def test_no_choice_is_tried_twice_and_a_failure_costs_one_trial(tune):
    found = tune(*PEAK, "--search", 'mode=["a", "broken", [1, 2]]', "--trials", 9, status=1)
    assert sorted(str(each["mode"]) for each in points("out")[1:]) == ["[1, 2]", "a", "broken"]
    assert (len(found["failed"]), found["settings"]) == (1, {})


def test_a_learner_has_a_search_space_less_what_is_set(tune, bench):
    small = "--set", "envs=4", "--set", "rollout_steps=8", "--set", "epochs=1", "--steps", 32
    found = tune("coin.pomdp", "--env-arg", "max_steps=3", "--agent", "ppo", *small, "--trials", 2)
    assert points("out")[1].keys() == {"learning_rate", "entropy", "gae_lambda", "penalty_warmup"}
    written = tomllib.loads(Path(found["sweep"]).read_text("utf-8"))
    assert (written["steps"], written["agents"][1]["settings"]) == (32, found["settings"])
    assert bench(None, Path(found["sweep"]).rename("out/a.toml"), "--dry-run")["runs"] in (3, 6)


def test_latentplans_search_varies_a_setting_that_tables_heed(tune):
    """Its learning rates are only the networks'."""
    small = "--set", "envs=4", "--set", "categories=2", "--steps", 32
    tune("coin.pomdp", "--env-arg", "max_steps=3", "--agent", "latentplan", *small, "--trials", 2)
    assert "exploration" in points("out")[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--agent qmdp", "say what to search"),
        ("--agent pomcp", "say what to search"),
        ("--agent qmpd", "Did you mean 'qmdp'"),
        ("--agent qmdp --search horizen=1..5", "Did you mean 'horizon'"),
        ("--agent qmdp --search horizon=0..5", "horizon must be"),
        ("--agent qmdp --search horizon=None,5", "cannot hold None"),
        ("--agent qmdp --search horizon=5..1", "takes horizon=LOW..HIGH"),
        ("--agent qmdp --search horizon=1:5", "takes horizon=LOW..HIGH"),
        ("--agent qmdp --search horizon=1..5 --set horizon=2", "also in settings"),
        ("--agent qmdp --search horizon=1..5 --trials 100001", "trials must be"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(tune, project, flags, cause):
    assert cause in tune("Tiger", *flags.split(), status=2)
    assert not (project / "out").exists()


def test_tuning_needs_its_extra(tune, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "pomdp_agents.sweeps.tuning", raising=False)
    monkeypatch.delattr("pomdp_agents.sweeps.tuning", raising=False)
    assert "pomdp-gym[tune]" in tune("Tiger", "--agent", "ppo", status=2)
