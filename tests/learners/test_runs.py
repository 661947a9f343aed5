"""The folder of a training run."""

import os
import sys
from pathlib import Path

import pytest
from safetensors import SafetensorError

import pomdp_agents
from pomdp_agents.learners import weights
from pomdp_agents.storage import locked

SMALL = {"envs": 4, "rollout_steps": 8}
TRAIN = "--agent", "ppo", *(f"--set={key}={value}" for key, value in SMALL.items())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_weights_are_as_readable_as_the_manifest_and_are_not_kept_mapped(tmp_path):
    pomdp_agents.make("ppo", "Tiger", **SMALL).learn(32).save(tmp_path)
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    agent = pomdp_agents.load(tmp_path)
    assert agent.steps == 32
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_a_full_disk_gets_one_line_and_keeps_the_checkpoint(command, tmp_path, monkeypatch):
    def full(*_):
        raise SafetensorError("No space left on device")

    words = "train", "Tiger", *TRAIN, "--out", tmp_path, "--resume", "--steps"
    assert command(*words, 32)[0] == 0
    monkeypatch.setattr(weights, "save_file", full)
    status, _, message = command(*words, 64)
    assert (status, message.count("\n")) == (2, 1)
    assert f"cannot save the agent in {tmp_path}: No space left" in message
    assert pomdp_agents.load(tmp_path).steps == 32


def test_a_run_resumes_only_on_its_own_problem(command, tmp_path, monkeypatch):
    def resume(pay, *flags):
        (tmp_path / "machine.py").write_text(
            "import pomdp_gym\n"
            "def make(scale=1):\n"
            f"    tables = dict(transition=[[[1]]] * 2, observation=[[1]], reward=[[{pay}], [0]])\n"
            "    return pomdp_gym.from_arrays(**tables, discount=0.5, max_steps=3)\n"
        )
        words = "train", f"{tmp_path}/machine.py:make", *TRAIN, "--out", tmp_path / "run"
        status, _, message = command(*words, "--steps", 32, "--resume", *flags)
        del sys.modules["machine"]
        return status, "another problem" in message

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert resume(1) == resume("2 - 1") == (0, False)
    assert resume(5) == resume(1, "--env-arg=scale=2") == (2, True)


def test_two_runs_cannot_share_a_folder(command, tmp_path):
    with locked(tmp_path):
        status, _, message = command("train", "Tiger", *TRAIN, "--out", tmp_path, "--steps", 32)
    assert status == 2
    assert "another sweep or training run" in message


def test_a_run_resumes_from_a_save_that_was_killed_halfway(tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    agent = pomdp_agents.make("ppo", "Tiger", **SMALL).learn(32, folder=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "link", killed)
        with pytest.raises(KeyboardInterrupt):
            agent.save(tmp_path, overwrite=True)
    logs = set((tmp_path / "tensorboard").iterdir())
    assert pomdp_agents.load(tmp_path).learn(32, folder=tmp_path).steps == 64
    assert logs < set((tmp_path / "tensorboard").iterdir())


@pytest.mark.parametrize(
    "words",
    [
        "train Tiger --agent ppo --out",
        "solve Tiger --out",
        "record Tiger --agent sarsop --out",
        "bench --envs Tiger --agents random --out",
    ],
)
def test_a_folder_that_cannot_be_made_is_refused_before_the_work(command, tmp_path, words):
    (tmp_path / "file").touch()
    status, _, message = command(*words.split(), tmp_path / "file/out.gif")
    assert (status, message.count("\n")) == (2, 1)
    assert "file is not a folder" in message
