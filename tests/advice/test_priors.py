import pytest

from pomdp_agents import solve
from pomdp_agents.advice.recommendation import advise
from pomdp_gym import from_functions
from pomdp_gym.formats.spelling import Names

SIDES, PAIRS = ["left", "right"], [(0, 1), (1, 0)]


def belief(states, prior):
    model = from_functions(
        states=states,
        actions=1,
        observations=1,
        transition=lambda state, action: state,
        observation=lambda state: 0,
        reward=lambda state, action: 0,
        discount=0.9,
    )
    return list(advise(solve(model, "qmdp"), None, [prior]).units[""].belief["state"].values())


@pytest.mark.parametrize(
    ("states", "prior", "expected"),
    [
        (SIDES, "1,0", [1, 0]),
        (SIDES, "0,1", [0, 1]),
        (2, "1,0", [1, 0]),
        (2, "1", [0, 1]),
        (SIDES, "state:1,0", [1, 0]),
        (SIDES, "left=0,3;right=0,7", [0.3, 0.7]),
        (SIDES, "left=0,3", [0.3, 0.7]),
        (2, "0=0,1=1", [0, 1]),
        (PAIRS, "(0, 1)=0.3", [0.3, 0.7]),
        (PAIRS, "(1,0)=0,7; (0,1)=30%;", [0.3, 0.7]),
        (PAIRS, "(1, 0)=0.7,(0, 1)=0.3", [0.3, 0.7]),
        ([(0, 0), (0, 1), (1, 0)], "(0, 1)", [0, 1, 0]),
        (["ill, mildly", "quite well"], "ill, mildly=0.2, quite well=0.8", [0.2, 0.8]),
        (["At(x=0, y=1)", "At(x=1, y=1)"], "At(x=1, y=1)=0.9", [0.1, 0.9]),
        (["9:00", "9:30"], "9:30=0.9", [0.1, 0.9]),
    ],
)
def test_a_prior_means_what_it_says(states, prior, expected):
    assert belief(states, prior) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("states", "prior", "message"),
    [
        (PAIRS, "(0, 1)", "both a state's name and a list of probabilities"),
        (["a", "1", "5,1"], "a=0,5,1=0.5", "in two ways"),
        (3, "1,0", "needs 3 probabilities, not 2"),
        (11, "1 0", "needs 11 probabilities, not 2"),
        (SIDES, "left=0,3;rihgt=0,7", "Did you mean 'right'"),
        (SIDES, "left=0.3,right", "needs NAME=PROBABILITY"),
        (SIDES, "left=0.3,left=0.7", "twice"),
        (SIDES, "left=much", "from 0 to 1, not 'much'"),
    ],
)
def test_an_unclear_prior_is_refused_with_the_cause(states, prior, message):
    with pytest.raises(ValueError, match=message):
        belief(states, prior)


def test_a_cell_has_no_decimal_comma_where_names_have_commas():
    assert Names("action", SIDES).find("1,0") == 1
    assert Names("action", ["0,0", "0,1"]).find("1,0") is None
