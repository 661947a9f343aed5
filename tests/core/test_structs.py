import pickle

import numba
import numpy as np
import pytest

from pomdp_gym.core.structs import Struct, record


class Stock(Struct):
    items: np.ndarray


class Order(Struct):
    stock: Stock
    counts: np.ndarray
    tax: float
    free: bool


@numba.njit
def charge(order):
    total = 0.0
    for item in range(len(order.counts)):
        order.stock.items[item].left -= order.counts[item]
        total += order.stock.items[item].price * order.counts[item]
    return 0.0 if order.free else total * (1 + order.tax)


def test_compiled_code_sees_each_field_as_python_last_set_it():
    stock = Stock(np.array([(2.0, 9), (3.0, 9)], record(price="f8", left="i4")))
    order = Order(stock, np.array([1, 2]), 0.5, False)
    assert charge(order) == 12
    order.counts, order.tax = np.array([4]), 0.0
    assert charge(order) == 8
    order.free = True
    assert charge(order) == 0
    assert stock.items["left"].tolist() == [0, 7]
    with pytest.raises(TypeError, match="counts must stay of type"):
        order.counts = np.array([1.5])
    with pytest.raises(TypeError, match="cannot be copied"):
        pickle.dumps(order)
