"""The generated elementary functions against float64."""

import numpy as np
import pytest

from recurra.graph.interpreter import NUMPY
from recurra.kernels.cpu import functions
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.target import host
from recurra.kernels.cpu.values import Pointer

TRUTHS = {
    "exp": np.exp,
    "log": np.log,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "tanh": np.tanh,
}


def generated(name, x):
    module = Module(host())
    with module.function("apply", Pointer) as code:
        for column, lanes in code.chunks(len(x), host().lanes):
            place = code.arguments[0] + column
            place.store(getattr(functions, name)(place.load(lanes)))
    result = x.astype(np.float32)
    Library(module).function("apply")(result.ctypes.data)
    return result


def exact(name, x):
    with np.errstate(all="ignore"):
        return TRUTHS[name](x.astype(np.float32).astype(np.float64)).astype(np.float32)


@pytest.mark.parametrize("name", TRUTHS)
def test_relative_error_is_a_few_ulps(name):
    sizes = np.geomspace(1e-30, 1e30, 20_001)
    x = np.concatenate([np.linspace(-88.7, 88.7, 100_001), sizes, -sizes])
    np.testing.assert_allclose(generated(name, x), exact(name, x), rtol=5e-7, atol=1e-38)


@pytest.mark.parametrize("name", TRUTHS)
def test_special_values_are_exact(name):
    x = np.array([np.nan, np.inf, -np.inf, -1e30])
    np.testing.assert_array_equal(generated(name, x), exact(name, x))


@pytest.mark.parametrize(
    ("name", "truth"), [("sin", np.sin), ("cos", np.cos), ("normal_cdf", NUMPY["normal_cdf"])]
)
def test_absolute_error_of_bounded_functions(name, truth):
    sizes = np.geomspace(1e-30, 1e8, 20_001)
    x = np.concatenate([np.linspace(-20, 20, 50_001), sizes, -sizes, [np.nan, np.inf, -np.inf]])
    with np.errstate(invalid="ignore"):
        expected = truth(x.astype(np.float32).astype(np.float64))
    np.testing.assert_allclose(generated(name, x), expected, rtol=0, atol=3e-7)
    assert (abs(generated(name, np.geomspace(1e8, 3e38, 1000))) <= 1).all()


def test_a_sigmoid_saturates_exactly_and_never_passes_one():
    assert generated("sigmoid", np.array([-100, 0, 20])).tolist() == [0, 0.5, 1]
    assert generated("sigmoid", np.linspace(5, 90, 200_001)).max() == 1


def test_tanh_never_leaves_its_range():
    assert np.abs(generated("tanh", np.linspace(-20, 20, 200_001))).max() == 1
