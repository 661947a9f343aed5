import codecs
import gzip
import pickle

import gymnasium as gym
import numpy as np
import pytest
from dense_models import LAMP_POMDPX, TIGER_POMDP, assert_same_model, best_value, dense
from gymnasium.utils.env_checker import check_env

from pomdp_gym import ModelWarning, read_model
from pomdp_gym.domains.tiger.model import TigerContinuing
from pomdp_gym.formats import ModelFileError

CHAIN = """discount: 0.5 values: reward states: a b end actions: go stay observations: 1
start: a
T: go : a : b 1  T: go : b : end 1  T: * : end : end 1  T: stay identity
O: * uniform  R: go : b : * : * 4
"""


def test_tiger_is_the_built_in_one_with_its_names(read):
    model = read(TIGER_POMDP)
    assert_same_model(model, TigerContinuing())
    assert model.state_names == ("left", "right")
    assert model.observation_names == ("hear-left", "hear-right", "nothing")
    assert (model.name, model.file_observation_count, model.max_steps) == ("model", 2, 135)


@pytest.mark.parametrize("text", [TIGER_POMDP, LAMP_POMDPX], ids=["pomdp", "pomdpx"])
def test_a_file_is_an_environment(tmp_path, text):
    (path := tmp_path / "any name.txt").write_text(text)
    check_env(gym.make("pomdp/File-v0", path=str(path)).unwrapped, skip_render_check=True)
    envs = gym.make_vec("pomdp/File-v0", 3, path=path, discount=0.5)
    assert envs.reset(seed=0)[0].shape == (3,)
    assert_same_model(pickle.loads(pickle.dumps(envs.model)), read_model(path, discount=0.5))


SAVED = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "latin-1": lambda text: text.encode("latin-1"),
    "decomposed": lambda text: text.replace("é", "e\u0301", 1),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no final newline": str.rstrip,
    "blank lines first": lambda text: "\n \n" + text,
    "ctrl-z": lambda text: text + "\x1a",
    "minus sign": lambda text: text.replace(" -1", " −1").replace(">-1", ">−1"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text", [TIGER_POMDP, LAMP_POMDPX], ids=["pomdp", "pomdpx"])
def test_files_as_people_save_them(read, text, save):
    text = text.replace("listen", "écouter").replace("mend", "réparer")
    model = read(save(text))
    assert_same_model(model, read(text))
    assert {"écouter", "réparer"} & set(model.action_names)


@pytest.mark.parametrize("text", [TIGER_POMDP, LAMP_POMDPX], ids=["pomdp", "pomdpx"])
def test_keywords_in_capitals(read, text):
    assert_same_model(read(text.upper()), read(text))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("values: reward", "values: rewards"),
        ("start: uniform", "start: left right"),
        ("start: uniform", "start include: *"),
        ("start: uniform", "start: .5 5e-1"),
        ("T: listen identity", "T: listen : identity"),
        ("T: open-left uniform", "T: open-left : * : 0.5 0.5"),
        ("T: open-left uniform", "T:open-left:*:*:0.5"),
        ("T: open-left uniform", "T: open-left : * : reset"),
        ("O: listen\n", "O: listen identity O: listen :\n"),
    ],
)
def test_forms_that_are_clear_in_intent(read, old, new):
    assert_same_model(read(TIGER_POMDP.replace(old, new)), TigerContinuing())


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("observations:", "obersvations:", 6, "'obersvations'. Did you mean 'observations'"),
        ("observations:", "observations", 6, "is a colon missing"),
        ("start: uniform", "start left", 7, "is a colon missing"),
        ("T: listen", "T: lisen", 8, "unknown action 'lisen'. Did you mean 'listen'"),
        ("open-left : right", "open-left : rihgt", 17, "Did you mean 'right'"),
        ("open-left : right", "open-left : 2", 17, "no state '2'; the indices run from 0 to 1"),
        ("open-left : right", "open-left right", 17, "a colon between 'open-left' and 'right'"),
        ("0.15 0.85", "0.15 0.75", 14, "action 'listen', next state 'right' sum to 0.9, not 1"),
        ("R: listen", "O: listen : left : 1 1\nR: listen", 15, "'left' sum to 1.85"),
        ("T: open-left uniform", "", 8, "action 'open-left', state 'left' are missing"),
        (
            "0.15 0.85",
            "0.15 0.85 0",
            12,
            "needs 4 numbers .2 next states × 2 observations., but has 5",
        ),
        ("0.15 0.85", "-0.15 1.15", 14, "expected a probability, not '-0.15'"),
        ("0.15 0.85", "0,15 0,85", 14, "expected a probability, not '0,15'"),
        ("* -1\n", "* null\n", 15, "expected a finite reward, not 'null'"),
        ("* -1\n", "* 1e999\n", 15, "expected a finite reward"),
        ("* -1\n", "*\n", 15, "needs one number, but has 0"),
        (" : * : * : * -1", " -1", 15, "needs a colon and then its state"),
        ("identity", "identify", 8, "`identity`.*, not 'identify'"),
        ("0.95", "1.5", 2, "a discount from 0 to 1"),
        ("discount: 0.95", "", 1, "no discount; supply one"),
        ("values: reward", "values: rewrd", 3, "Did you mean 'reward'"),
        ("left right\n", "left left\n", 4, "'left' is declared twice"),
        ("left right\n", "0\n", 4, "at least one state"),
        ("left right\n", "1 2\n", 4, "names that are not numbers"),
        ("left right\n", "left \x1b[31m\n", 4, "control character"),
        ("start: uniform", "start: 0.5 0.4", 7, "start probabilities sum to 0.9"),
        ("start: uniform", "start: 0 0", 7, "start probabilities sum to 0,"),
        ("start: uniform", "start exclude: 0 right", 7, "leaves no state"),
        ("start: uniform", "states: 2", 7, "already given on line 4"),
        ("start: uniform", "costs: 1 1 1", 7, "`costs:`"),
        ("start: uniform", "init_state: 1", 7, "`init_state:`"),
        ("start: uniform", "atom 0: hear-left", 7, "`atom`"),
        ("observations: hear-left hear-right", "", 11, "need an `observations:`"),
        ("# Two", "Two", 1, "expected a declaration"),
    ],
)
def test_mistakes_give_the_file_line_and_cause(read, old, new, line, cause):
    with pytest.raises(ModelFileError, match=rf"model\.pomdp, line {line}: .*{cause}"):
        read(TIGER_POMDP.replace(old, new))


def test_lines_are_counted_across_a_long_file(read):
    text = TIGER_POMDP + "R: listen : * : * : * -1 # again\r\n" * 60_000 + "R: lisen : * uniform"
    with pytest.raises(ModelFileError, match="line 60020: unknown action") as raised:
        read(text)
    assert pickle.loads(pickle.dumps(raised.value)).line == 60020


@pytest.mark.parametrize(
    ("row", "loads"),
    [("0.333 " * 3, True), ("0.33 " * 3, True), ("0.14 " * 7, True), ("0.17 " * 6, True),
     ("0.3 " * 3, False), ("0.49 0.49", False), ("0.1401 " * 7, False)],
)  # fmt: skip
def test_rounded_rows_are_renormalised_with_a_warning(read, row, loads):
    count = len(row.split())
    text = f"discount: 1 values: reward states: {count} actions: 1 T: 0 : * {row} R: 0 : 0 : 0 1"
    if not loads:
        with pytest.raises(ModelFileError, match="sum to"):
            read(text)
        return
    with pytest.warns(ModelWarning, match=f"line 1: .* renormalised .*{count} in all") as caught:
        model = read(text)
    assert len(caught) == 1
    np.testing.assert_allclose(model.tables.probability, 1 / count)


def test_a_discount_can_be_supplied_or_replaced(read):
    assert read(TIGER_POMDP.replace("discount: 0.95", ""), discount=0.5).discount == 0.5
    caps = [read(TIGER_POMDP, discount=each).max_steps for each in (0, 0.99, 0.99999, 1)]
    assert caps == [100, 688, 10_000, 100]


def test_costs_are_minimised(read):
    model = read(TIGER_POMDP.replace("values: reward", "values: cost"))
    assert model.is_cost
    assert best_value(model, 1) == pytest.approx(45)


def test_a_step_pays_the_drawn_cell(tmp_path):
    (path := tmp_path / "model").write_text(TIGER_POMDP + "R: listen : * : * : hear-left 7")
    env = gym.make("pomdp/File-v0", path=path)
    env.reset(seed=0)
    assert {env.step(0)[:2] for _ in range(60)} == {(0, 7.0), (1, -1.0)}


def test_an_mdp_shows_its_state(read):
    model = read("discount: 0.5 values: reward states: a b actions: 1 T: 0 uniform R: 0 0 1 2 3")
    assert model.observation_names == ("a", "b")
    assert model.tables.first_observation.tolist() == [0, 1]
    assert model.tables.expected_reward.tolist() == [[0.5, 2.5]]
    assert model.observation_values(1) == {"state": "b"}


def test_nothing_ends_unless_asked(read):
    def ending_states(**arguments):
        tables = read(CHAIN, **arguments).tables
        return set(tables.next_state[tables.terminates].tolist())

    assert ending_states() == set()
    assert ending_states(end_on_absorbing=True) == {2}
    assert ending_states(end_on_states=["b", 2]) == {1, 2}
    assert ending_states(end_on_states="end") == {2}
    with pytest.raises(ValueError, match="Did you mean 'end'"):
        ending_states(end_on_states=["ende"])


def test_endings_that_do_nothing_say_so(read):
    with pytest.warns(ModelWarning, match="go on paying, such as 'end'"):
        model = read(CHAIN + "R: * : end : * : * 1", end_on_absorbing=True)
    assert not model.tables.terminates.any()
    for ending in ("end_on_absorbing", "end_on_reset"):
        with pytest.warns(ModelWarning, match=f"{ending} has no effect"):
            read(TIGER_POMDP, **{ending: True})


def test_only_the_resets_that_stand_end_an_episode(read):
    text = TIGER_POMDP + "T: open-left : * reset T: open-right : * reset T: 2 : left 0.5 0.5"
    going_on = dense(read(text, end_on_reset=True))[2].sum(axis=(2, 3))
    np.testing.assert_allclose(going_on, [[1, 1], [0, 0], [1, 0]])


@pytest.mark.parametrize("states", ["Uniform Skewed", "Goal\nStart Pit", "Discount Values"])
def test_a_keyword_with_a_capital_is_a_name(read, states):
    first = states.split()[0]
    model = read(
        f"discount: 0.9 values: reward states: {states}\nactions: 1 observations: + -\n"
        f"start: {first} T: * uniform O: * : * : - 1 R: 0 : {first} : * : * - 5"
    )
    assert model.state_names == tuple(states.split())
    assert (model.tables.start[0], model.tables.expected_reward[0, 0]) == (1, pytest.approx(-5))


def test_names_in_a_damaged_comment_are_refused(read):
    with pytest.raises(ModelFileError, match="line 1: this comment's names do not fit"):
        read('# Names for pomdp-gym: {"actions": {"listen": "open-left"}}\n' + TIGER_POMDP)
