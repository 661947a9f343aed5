"""Helpers, which are only linked into their callers, behave as numba's own functions do."""

import gc
import pickle
import weakref

import numba
import numpy as np
import pytest

from pomdp_gym.core.jit import compiled


@compiled
def checked_half(number):
    if number % 2:
        raise ValueError("odd", number)
    print(number)
    return number // 2


@compiled
def first_of(arrays):
    return arrays[0]


@compiled
def either(arrays, others, choice):
    return arrays if choice else others


def test_a_helper_prints_and_raises_computed_messages(capsys):
    run = numba.njit(lambda number: checked_half(number))
    assert run(6) == 3
    assert capsys.readouterr().out == "6\n"
    with pytest.raises(ValueError, match="odd', 7"):
        run(7)


def test_arrays_from_a_tuple_are_neither_leaked_nor_freed():
    run = numba.njit(lambda a, b: first_of(either((a, b), (b, a), False)))
    a, b = np.zeros(3), np.ones(3)
    run(a, b)
    references = weakref.ref(a), weakref.ref(b)
    kept = run(a, b)
    del a, b
    gc.collect()
    assert [reference() is None for reference in references] == [True, False]
    assert kept.tolist() == [1, 1, 1]
    assert gc.isenabled()


def test_python_calls_and_pickles_a_helper():
    assert pickle.loads(pickle.dumps(first_of))((4, 5)) == 4
