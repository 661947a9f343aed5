import re

import numpy as np
import pytest
from dense_models import LAMP_POMDPX, assert_same_model, best_value

from pomdp_gym import POMDPEnv
from pomdp_gym.formats import ModelFileError


def test_the_lamp_by_hand(read):
    model = read(LAMP_POMDPX)
    assert model.state_names == ("s0,sound", "s0,broken", "s1,sound", "s1,broken")
    assert [(v.name, v.observed) for v in model.state_variables] == [
        ("room1", True),
        ("lamp1", False),
    ]
    assert model.tables.start.tolist() == [0.375, 0.125, 0.25, 0.25]
    assert model.tables.next_state.tolist() == [2, 3, 0, 1, 0, 0, 2, 2]
    assert best_value(model, 1) == pytest.approx(0.375 * 5 - 0.625)


def test_observations_convert_to_and_from_the_named_variables(read):
    model = read(LAMP_POMDPX)
    env = POMDPEnv(model)
    observation, info = env.reset(seed=0)
    assert model.observation_values(observation) == {
        "room1": model.state_values(info["state"])["room1"]
    }
    observation, *_ = env.reset(options={"state": "s0,broken"})
    observation, *_ = env.step(0)
    assert model.observation_values(observation) == {"room1": "s1", "glow": "dark"}
    assert model.observation_names[observation] == "s1,dark"
    for index in range(6):
        assert model.observation_index(model.observation_values(index)) == index
    assert model.state_index({"lamp1": "broken", "room1": "s1"}) == 3
    with pytest.raises(ValueError, match="Did you mean 'dark'"):
        model.observation_index({"room1": "s0", "glow": "drak"})
    with pytest.raises(ValueError, match="'room1' needs a value"):
        model.observation_index({"glow": "dark"})


def test_a_fully_observed_model_needs_no_start_or_sensor(read):
    text = re.sub(r"<(InitialStateBelief|ObsFunction|ObsVar).*</\1>", "", LAMP_POMDPX, flags=re.S)
    model = read(text.replace('"lamp1">', '"lamp1" fullyObs="true">'))
    np.testing.assert_allclose(model.tables.start, 0.25)
    assert model.observation_names == model.state_names


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<pomdpx ", "<pomdpx xmlns:='http://www.w3.org/2001/XMLSchema-instance' "),
        ("<pomdpx ", "<!DOCTYPE pomdpx SYSTEM 'missing.dtd'><pomdpx "),
        ("0.2 0.8", "0.2 <!-- lit: --> <![CDATA[0.8]]>"),
        ("<Var>room0</Var><Parent>null</Parent>", "<Var>room1</Var>"),
    ],
)
def test_forms_that_are_clear_in_intent(read, old, new):
    assert_same_model(read(LAMP_POMDPX.replace(old, new)), read(LAMP_POMDPX))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("0.2 0.8", "0.2 0.7", 35, "of glow for lamp1 'sound' sum to 0.9, not 1"),
        ("0 1 1 0", "0 1 0.9 0", 22, "of room1 for act 'walk', room0 's1' sum to 0.9"),
        ("0 1 1 0", "0 1 1", 22, "needs 4 numbers, but has 3"),
        ("0 1 1 0", "0 1\n1 nan", 23, "expected a probability, not 'nan'"),
        ("walk - -", "wlak - -", 22, "unknown value of act 'wlak'. Did you mean 'walk'"),
        ("walk - -", "walk 0 -", 22, "unknown value of room0 '0'"),
        ("walk - -", "walk -", 22, "for each of act, room0, room1, but has 2"),
        ("mend - -", "mend * -", 23, "`identity` needs two `-`"),
        ("act room0", "act rom0", 21, "Did you mean 'room0'"),
        ("act room0", "act glow", 21, "'glow' is part of the observation"),
        ("<Var>lamp1", "<Var>room1", 25, "defines 'room1' twice"),
        ("<Parent>null</Parent><Parameter>\n<Entry><Instance>-",
         "<Parent>lamp0</Parent><Parameter>\n<Entry><Instance>* -", 12, "depend on each other"),
        ("fullyObs=", "fullObs=", 6, "Did you mean 'fullyObs'"),
        ('"true"', '"maybe"', 6, "value of fullyObs"),
        ("RewardFunction>", "RewardFunctions>", 39, "Did you mean 'RewardFunction'"),
        ("</Variable>", "</Variables>", 11, "malformed inside the <Variable> of line 5"),
        ("sound broken", "sound sound", 7, "'sound' is declared twice"),
        ('"DD"', '"ADD"', 25, "unknown type of <Parameter> 'ADD'"),
        ('idref="mended"', 'idref="mend"', 28, "Did you mean 'mended'"),
        ('type="deterministic"', 'type="template" idref="mended"', 30, "without end"),
        ("<Discount>0.9", "<Discount>90", 4, "a discount from 0 to 1"),
        ("<Var>pay", "<Var>pa", 40, "unknown RewardVar 'pa'"),
    ],
)  # fmt: skip
def test_mistakes_give_the_line_and_cause(read, old, new, line, cause):
    with pytest.raises(ModelFileError, match=f"line {line}: .*{cause}"):
        read(LAMP_POMDPX.replace(old, new))
