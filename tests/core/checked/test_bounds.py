"""Users' compiled rules and hints check every index, in their helpers too."""

import numba
import numpy as np
import pytest

from pomdp_gym.core.checked import bounds_checked
from pomdp_gym.core.streams import uniform


@numba.njit
def unchecked_helper(row, index):
    return row[index]


def plain_helper(row, index):
    return row[np.array([0, index])][1]


@pytest.mark.parametrize(
    "read",
    [
        lambda row, index: unchecked_helper(row, index),
        lambda row, index: plain_helper(row, index),
        lambda row, index: row.flat[index],
        lambda row, index: row[np.arange(index + 1) == index][0],
    ],
)
def test_an_index_out_of_range_raises(read):
    checked = bounds_checked(read)
    run = numba.njit(lambda row, index: checked(row, index))
    assert run(np.array([5.0, 6.0, 7.0]), 2) == 7
    with pytest.raises(IndexError):
        run(np.array([5.0, 6.0, 7.0]), 3)
    assert bounds_checked(checked) is checked


def test_the_packages_own_functions_are_left_alone():
    assert bounds_checked(uniform) is uniform
