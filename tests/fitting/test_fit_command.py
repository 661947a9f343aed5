import json
import subprocess
import sys

import numpy as np
import pytest

import pomdp_agents
from pomdp_agents.fitting.value import controller_value
from pomdp_gym import read_model
from pomdp_gym.estimation.dense import DenseModel
from pomdp_gym.formats.policy_graph import PolicyGraph

TITLES = ["unit", "week", "action", "obs sound", "obs oil", "reward"]
FIX, RUN = "fix $x^$", "läuft"


@pytest.fixture(scope="module")
def rows():
    """Machines that wear out. A start row shows the sound, and oil is read only on a fix."""
    rng, rows = np.random.default_rng(0), []
    for unit in range(60):
        worn, action, paid = rng.random() < 0.3, "", ""
        for week in range(30 + unit % 7):
            sound = "loud rattle" if rng.random() < (0.8 if worn else 0.1) else "quiet"
            oil = rng.choice(["dark", "pale"]) if action == FIX else ""
            rows.append([f"m{unit}", str(week), action, sound, str(oil), paid])
            action = FIX if rng.random() < (0.1 if sound == "quiet" else 0.5) else RUN
            paid = "-8.5" if action == FIX else "0" if worn else "5.5"
            worn = action == RUN and (worn or rng.random() < 0.1)
    return rows


@pytest.fixture
def log(rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pomdp_agents.fitting.value.REFITS", 8)
    (tmp_path / "log.csv").write_text("\n".join(map(",".join, [TITLES, *rows])), "utf-8")
    return tmp_path / "log.csv"


def test_three_commands_lead_from_a_log_to_advice(command, log):
    status, printed, _ = command("fit", log, "--out", "m.pomdp", "--plot", "m.png", "--json")
    report = json.loads(printed)
    assert (status, report["states"], report["units"]) == (0, 2, 60)
    held_out, (good, worn) = report["held_out"], report["hidden_states"]
    assert held_out["no_memory"] < held_out["last_observation"] < held_out["fitted"]
    assert worn["shows"]["obs sound"]["loud rattle"] == pytest.approx(0.8, abs=0.06)
    assert good["actions"][RUN]["reward"] == pytest.approx(5.5, abs=0.01)
    tries = sum(each["tries"] for state in (good, worn) for each in state["actions"].values())
    assert tries == pytest.approx(report["steps"])
    low, high = report["policy"]["interval"]
    assert low < report["policy"]["value"] < high
    assert log.with_name("m.png").read_bytes().startswith(b"\x89PNG")
    assert read_model("m.pomdp").action_names == (FIX, RUN)

    assert command("solve", "m.pomdp", "--backups", 300, "--out", "agent")[0] == 0
    lines = ["unit,action,obs sound,obs oil", f"a,{RUN},quiet,", *[f"b,{RUN},loud rattle,"] * 3]
    log.write_text("\n".join(lines), "utf-8")
    units = json.loads(command("advise", "agent", "--history", log, "--json")[1])["units"]
    assert {name: each["action"] for name, each in units.items()} == {"a": RUN, "b": FIX}


@pytest.mark.slow
def test_the_saved_agent_acts_in_a_process_that_has_no_log(command, log):
    command("fit", log, "--out", "m.pomdp")
    command("solve", "m.pomdp", "--backups", 300, "--out", "agent")
    log.unlink()
    log.with_name("m.pomdp").unlink()
    rattle = list(pomdp_agents.load("agent").solution.model.observation_names)
    seen = [len(rattle) - 1] + [rattle.index("loud rattle,missing")] * 3
    code = (
        f"import pomdp_agents as p; a = p.load('agent'); print([a.act(o, 1) for o in {seen}][-1])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0"


def test_a_log_as_a_spreadsheet_saves_it_gives_the_same_report(command, rows, log):
    clean = command("fit", log, "--states", 2)[1]
    assert "Fitted 2 states" in clean
    assert clean.count("no fit can correct") == 1
    newest_first = sorted(rows, key=lambda row: -int(row[1]))
    lines = [";".join(row).replace(".", ",") + "\r\n;;;;;" for row in newest_first]
    header = ";".join([*map(str.upper, TITLES[:3]), *TITLES[3:]])
    log.write_bytes("\r\n".join(["Machines, 2024", "", header, *lines]).encode("cp1252"))
    messy = command("fit", log, "--states", 2)[1].splitlines()
    assert [line for line in messy if "put in the order" not in line] == clean.splitlines()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "log.csv"], "must end in .pomdp"),
        (["--out", "nowhere/m.pomdp"], "a folder that exists"),
        (["--reward", "quiet"], "--reward takes NAME=AMOUNT"),
        (["--observation", "oyl"], "unknown column 'oyl'"),
    ],
)
def test_mistakes_are_refused_before_the_work(command, log, words, message):
    before = log.read_bytes()
    status, _, messages = command("fit", log, *words)
    assert (status, log.read_bytes()) == (2, before)
    assert message in messages


def test_a_controllers_value_matches_a_hand_calculation():
    """In Tiger: listen once, and open the other door. The second node is never reached."""
    tiger = DenseModel(
        start=np.array([[0, 0], [0, 0], [0.5, 0.5]]),
        onward=np.array([np.eye(2), np.zeros((2, 2)), np.zeros((2, 2))]),
        sensor=np.tile([[0.85, 0.15], [0.15, 0.85]], (3, 1, 1)),
        reward=np.array([[-1.0, -1], [-100, 10], [10, -100]]),
        reward_variance=None,
        tries=None,
        worst_reward=-100,
    )
    successors = np.array([[-1, -1, -1], [-1, -1, -1], [3, 0, -1], [-1, -1, -1]])
    graph = PolicyGraph(np.array([1, 0, 0, 2]), successors, [2])
    assert controller_value(graph, tiger, 0.95) == pytest.approx(-1 + 0.95 * (8.5 - 15))
