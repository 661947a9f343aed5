import json
import os
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import pomdp_agents
from pomdp_gym import POMDPEnv
from pomdp_gym.wrappers import BeliefObservation


@pytest.fixture
def saved(tmp_path):
    env = BeliefObservation(gym.make("pomdp/Tiger-v0", listen_accuracy=0.7, max_episode_steps=9))
    pomdp_agents.make("random", env, seed=3).save(tmp_path / "agent")
    return tmp_path / "agent"


def edit(folder, change):
    fields = json.loads((folder / "agent.json").read_text())
    change(fields)
    (folder / "agent.json").write_text(json.dumps(fields))


def test_the_environment_comes_back_with_its_settings_and_wrappers(saved):
    agent = pomdp_agents.load(saved)
    assert isinstance(agent.env, BeliefObservation)
    assert agent.env.unwrapped.model.listen_accuracy == 0.7
    assert (agent.env.spec.max_episode_steps, agent.seed) == (9, 3)


def test_an_environment_that_json_cannot_describe_must_be_given(tmp_path):
    env = POMDPEnv(gym.make("pomdp/Tiger-v0").unwrapped.model)
    pomdp_agents.make("random", env).save(tmp_path / "agent")
    with pytest.raises(ValueError, match=r"load\(folder, env\)"):
        pomdp_agents.load(tmp_path / "agent")
    assert pomdp_agents.load(tmp_path / "agent", env).env is env
    with pytest.raises(ValueError, match=r"Discrete\(3\), but .* Discrete\(31\)"):
        pomdp_agents.load(tmp_path / "agent", "pomdp/Tag-v0")


def test_nothing_is_overwritten_unasked(saved):
    agent = pomdp_agents.make("random", "pomdp/Tag-v0")
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="already holds an agent"):
        agent.save(saved)
    with pytest.raises(FileExistsError, match="not a saved agent"):
        agent.save(saved.parent, overwrite=True)
    agent.save(saved, overwrite=True)
    assert pomdp_agents.load(saved).env.spec.id == "pomdp/Tag-v0"
    assert (saved / "notes.txt").read_text() == "mine"
    assert list(saved.parent.iterdir()) == [saved]


def test_a_save_stopped_at_any_point_leaves_the_old_agent_or_the_new(saved, monkeypatch):
    def dying(operation):
        def attempt(*arguments, **keywords):
            if next(budget, None) is None:
                raise KeyboardInterrupt
            return operation(*arguments, **keywords)

        return attempt

    old, new = pomdp_agents.load(saved), pomdp_agents.make("qmdp", "Tiger", seed=8)
    found = []
    for done in range(30):
        budget = iter(range(done))
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for name in ("rename", "link", "unlink", "rmdir"):
                patch.setattr(os, name, dying(getattr(os, name)))
            new.save(saved, overwrite=True)
        found.append(pomdp_agents.load(saved).seed)
        old.save(saved, overwrite=True)
        assert os.listdir(saved) == ["agent.json"]
    assert found == [3] + [8] * 29


def test_a_file_that_cannot_be_replaced_does_not_stop_a_save(tmp_path, monkeypatch):
    """As on Windows, while another program has it open."""
    unlink, folder = Path.unlink, tmp_path / "agent"

    def guarded(path, **keywords):
        if path == folder / "vectors.npz":
            raise PermissionError(13, "in use", str(path))
        unlink(path, **keywords)

    pomdp_agents.make("qmdp", "Tiger").save(folder)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", guarded)
        for seed in (1, 2):
            with pytest.warns(UserWarning, match="in use"):
                pomdp_agents.make("qmdp", "Tiger", seed=seed).save(folder, overwrite=True)
            assert pomdp_agents.load(folder).seed == seed
            assert len(list(folder.glob(".*"))) == 1
    pomdp_agents.make("random", "Tiger").save(folder, overwrite=True)
    assert os.listdir(folder) == ["agent.json"]


def test_saving_touches_nothing_outside_the_folder_and_ignores_litter(tmp_path, monkeypatch):
    (folder := tmp_path / "agent").mkdir()
    for name in (".DS_Store", "Thumbs.db"):
        (folder / name).write_text("kept")
    monkeypatch.chdir(folder)
    before = tmp_path.stat().st_mtime_ns
    for seed in (1, 2):
        pomdp_agents.make("random", "Tiger", seed=seed).save(".", overwrite=seed > 1)
    assert pomdp_agents.load(folder).seed == 2
    assert (tmp_path.stat().st_mtime_ns, (folder / ".DS_Store").read_text()) == (before, "kept")


def test_an_agent_that_a_killed_save_of_format_1_set_aside_opens(saved):
    saved.rename(saved.with_name(".agent.pomdp-gym-previous"))
    assert pomdp_agents.load(saved).seed == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fields: fields.update(version=99), "upgrade pomdp-gym"),
        (lambda fields: fields.pop("settings"), "lacks 'settings'"),
        (lambda fields: fields.update(agent="oracle"), "unknown agent 'oracle'"),
        (lambda fields: fields.update(files={"weights": "0"}), "weights is missing"),
        (lambda fields: fields["environment"].update(id="os:Tiger-v0"), "not registered"),
        (lambda fields: fields["environment"].update(wrappers=[3]), "damaged"),
        (
            lambda fields: fields["environment"]["arguments"].update(model="os:abort"),
            "may not name",
        ),
        (
            lambda fields: fields["environment"]["wrappers"][0].update({"class": "os:abort"}),
            "may not",
        ),
    ],
)
def test_a_changed_manifest_is_refused_with_its_cause(saved, change, cause):
    edit(saved, change)
    with pytest.raises(ValueError, match=cause):
        pomdp_agents.load(saved)


def test_a_cut_manifest_or_a_missing_folder_is_refused(saved):
    (saved / "agent.json").write_text('{"format": "pomdp')
    with pytest.raises(ValueError, match="is not JSON"):
        pomdp_agents.load(saved)
    with pytest.raises(ValueError, match="not a saved agent"):
        pomdp_agents.load(saved / "elsewhere")


def test_a_log_that_is_open_during_a_save_loses_nothing(saved):
    with (saved / "log").open("w") as log:
        log.write("before ")
        pomdp_agents.load(saved).save(saved, overwrite=True)
        log.write("after")
    assert (saved / "log").read_text() == "before after"


def test_numpy_arguments_and_a_missing_cap_are_saved(tmp_path):
    env = gym.make("pomdp/TMaze-v0", length=np.int64(5), max_episode_steps=-1)
    pomdp_agents.make("random", env).save(tmp_path / "agent")
    for twin in (pomdp_agents.load(tmp_path / "agent").env, gym.make(env.spec)):
        assert (twin.unwrapped.state_space.n, twin.unwrapped.max_episode_steps) == (14, None)
