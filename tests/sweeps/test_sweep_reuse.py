"""A finished run is reused only while all that it read and imported is unchanged."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sweep_cases import COIN, TIGER, agent

from pomdp_agents.sweeps import inputs, sources, trial

RELEASED = Path(__file__).parents[1] / "released"


def paying(project, expression, settings=""):
    """A sweep of one step, which pays what the expression gives when the environment is made."""
    (project / "pays.py").write_text(
        "import glob, importlib, pathlib, runpy, sqlite3, pomdp_gym\n"
        "here = pathlib.Path(__file__).parent\n"
        "def make(source=None):\n"
        f"    pay = float({expression})\n"
        "    tables = dict(transition=[[[1]]], observation=[[1]], reward=[[pay]])\n"
        "    return pomdp_gym.from_arrays(**tables, discount=0.5, max_steps=1)\n"
    )
    environment = f'[[environments]]\nname = "pays:make"\nsettings = {{ {settings} }}\n'
    return "seeds = 1\nepisodes = 1\n" + environment + agent("random")


def set_pay(project, pay):
    for name in ("pay.txt", "data/pay.txt", "../outside.txt"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(str(pay))
    for name in ("tariff.py", "../far.py"):
        (project / name).write_text(f"PAY = {pay}")
    for number in range(pay):
        (project / "coins" / str(number)).mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(project / "pay.db")) as database:
        database.execute(f"pragma user_version = {pay}")


@pytest.mark.parametrize(
    "expression",
    [
        "open('pay.txt').read()",
        "open('../outside.txt').read()",
        "(here / 'data/pay.txt').read_text()",
        "importlib.import_module('tariff').PAY",
        "runpy.run_path('../far.py')['PAY']",
        "len(glob.glob('coins/*'))",
        "len(list((here / 'coins').iterdir()))",
        "sqlite3.connect('pay.db').execute('pragma user_version').fetchone()[0]",
    ],
)
def test_a_run_is_done_again_when_what_it_read_changes(bench, project, expression):
    sweep = paying(project, expression)
    set_pay(project, 1)
    assert bench(sweep)["scores"][0]["return"] == 1
    (project / "unrelated.py").write_text("raise SystemExit")
    assert bench(sweep)["reused"] == 1
    set_pay(project, 5)
    again = bench(sweep)
    assert (again["reused"], again["stale"], again["scores"][0]["return"]) == (0, 1, 5)


def test_a_file_that_a_setting_names_counts_though_python_never_opens_it(bench, project):
    sweep = paying(project, "pathlib.Path(source[0]).stat().st_size", 'source = ["pay.txt"]')
    for size in (1, 5):
        (project / "pay.txt").write_text("x" * size)
        assert bench(sweep)["scores"][0]["return"] == size


def test_a_runs_own_output_does_not_make_it_stale(bench, project):
    sweep = paying(project, "open(source, 'a').write('x')", 'source = "log.txt"')
    assert [bench(sweep)["reused"] for _ in range(2)] == [0, 1]


def test_stale_runs_stay_and_are_used_on_request_or_when_their_inputs_return(bench, project):
    def outcome(pay, *flags):
        (project / "pay.txt").write_text(str(pay))
        done = bench(sweep, *flags)
        return done["reused"], done["scores"][0]["return"], "Stale" in str(done["notes"])

    sweep = paying(project, "open('pay.txt').read()")
    assert outcome(1) == (0, 1, False)
    stored = {path: path.read_bytes() for path in project.glob("out/finished/*")}
    assert outcome(2) == (0, 2, False)
    assert outcome(3, "--keep-stale") == (1, 2, True)
    assert outcome(1) == (1, 1, False)
    assert all(path.read_bytes() == content for path, content in stored.items())


def test_stale_runs_that_were_not_chosen_leave_the_report(bench, project):
    sweep = paying(project, "open('pay.txt').read()") + agent("mine:Constant", 'label = "other"')
    sweep += "settings = { action = 0 }"
    for pay, flags in (1, []), (2, ["--agents", "random"]):
        (project / "pay.txt").write_text(str(pay))
        done = bench(sweep, *flags)
    assert [row["return"] for row in done["scores"]] == [2, None]


def test_a_change_to_this_package_or_a_library_makes_runs_stale(bench, command, monkeypatch):
    sweep = TIGER + agent("random")
    scores = bench(sweep)["scores"]
    with monkeypatch.context() as patch:
        version = inputs._version
        patch.setattr(inputs, "_version", lambda name: "9" if name == "numba" else version(name))
        messages = command("bench", "sweep.toml", "--out", "out", "--dry-run")[2]
        assert "Stale: 2. Changed since they ran: library numba." in messages
    for module in (sources, trial):
        monkeypatch.setattr(module, "package_checksum", lambda _: "edited")
    assert json.loads(command("report", "out", "--json")[1])["scores"] == scores
    mixed = bench(sweep, "--seeds", 3, "--keep-stale")
    assert "Mixed: the runs did not all have the same package pomdp_agents," in str(mixed["notes"])
    assert bench(sweep, "--seeds", 3)["reused"] == 1


def test_runs_of_format_1_are_stale_but_can_be_kept(bench, project):
    shutil.copytree(RELEASED / "sweep", project / "out")
    sweep = (RELEASED / "sweep.toml").read_text("utf-8")
    assert len(bench(sweep, "--dry-run")["missing"]) == 6
    kept = bench(sweep, "--keep-stale")
    assert (kept["reused"], kept["stale"]) == (6, 6)
    assert {row["seeds"] for row in kept["scores"]} == {2}


def test_two_files_of_one_name_are_kept_apart_or_refused(bench, project):
    for folder, action in ("old", 0), ("new", 1):
        (project / folder).mkdir()
        (project / folder / "choice.py").write_text(f"ACTION = {action}")
        (project / folder / "player.py").write_text(
            "import choice, mine\nmake = lambda: mine.Constant(choice.ACTION)"
        )
    agents = [agent(f"{each}/player.py:make", f'label = "{each}"') for each in ("old", "new")]
    assert [row["return"] for row in bench(COIN + "".join(agents))["scores"]] == [3, 0]
    (project / "old/wrap.py").write_text("import choice\nsame = lambda env: env")
    (failure,) = bench(COIN + 'wrappers = ["old/wrap.py:same"]\n' + agents[1], status=1)["failed"]
    assert "two different files named" in failure["cause"]


def test_a_changed_model_file_is_never_mixed_in(bench, project, run_files):
    sweep, model = COIN + agent("mine:Constant"), project / "coin.pomdp"
    original = model.read_text()
    (first,) = bench(sweep)["scores"]
    assert (first["discounted_return"], first["return"], first["regret"]) == (1.75, 3, 0.25)
    model.write_text(original.replace("* 1", "* 10"))
    assert bench(sweep)["scores"][0]["return"] == 30
    model.write_text(original)
    again = bench(sweep.replace("coin.pomdp", model.as_posix()))
    assert (again["reused"], again["scores"]) == (1, [first])
    assert str(project) not in json.dumps(run_files())


@pytest.mark.parametrize("name", ["mine:Lead", "mine.py:Lead"])
def test_an_edit_to_a_module_that_the_agent_imports_is_never_mixed_in(bench, project, name):
    sweep = TIGER + agent(name) + agent("random")
    assert bench(sweep)["scores"][0]["success_rate"] > 0.85
    (project / "unrelated.py").write_text("raise SystemExit")
    assert bench(sweep)["reused"] == 4
    (project / "lab/rules.py").write_text("LISTEN, OPEN_LEFT, OPEN_RIGHT = 0, 2, 1")
    edited = bench(sweep)
    assert edited["reused"] == 2
    assert edited["scores"][0]["success_rate"] < 0.15


def test_an_edit_to_an_installed_agent_is_never_mixed_in(bench, tmp_path, monkeypatch):
    module = tmp_path / "elsewhere/installed_agent.py"
    module.parent.mkdir()
    module.write_text("class A:\n def reset(self, seed): pass\n def act(self, seen): return 0\n")
    monkeypatch.syspath_prepend(module.parent)
    sweep = COIN + agent("installed_agent:A")
    assert bench(sweep)["scores"][0]["return"] == 3
    assert bench(sweep)["reused"] == 1
    module.write_text(module.read_text() + "# edited\n")
    assert bench(sweep)["reused"] == 0


def test_listed_files_travel_and_count(bench, project):
    sweep = """
    seeds = 1
    episodes = 1
    [[environments]]
    name = "mine:make_coin"
    settings = { discount = 0.75 }
    files = ["coin.pomdp"]
    """ + agent("mine:Constant", 'settings = { source = "a.txt" }', 'files = ["a.txt"]')
    for action, expected in ("0", 4), ("1", 0):
        (project / "a.txt").write_text(action)
        assert bench(sweep)["scores"][0]["discounted_return"] == pytest.approx(expected)


def test_a_damaged_run_file_is_kept_and_run_again(bench, project):
    sweep = TIGER + agent("random")
    before = bench(sweep)
    path = next(project.glob("out/finished/*"))
    path.write_bytes(path.read_bytes()[:200])
    after = bench(sweep)
    assert (after["reused"], after["scores"]) == (1, before["scores"])
    assert len(path.read_bytes()) == 200
