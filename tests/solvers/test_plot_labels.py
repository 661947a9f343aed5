import pytest

from pomdp_agents.solvers.plotting import label


@pytest.mark.parametrize("length", range(9, 15))
def test_wrapping_never_splits_the_escape_of_a_dollar_sign(length):
    name = "x" * length + "$20"
    assert label(name, width=13).replace("\\$", "$").replace("\n", "") == name
