"""In the tests' process, noise follows from the test's name. `--noise-seed` tries other noise."""

from contextlib import nullcontext

import pytest

from tests.noise import seeded


def pytest_addoption(parser):
    parser.addoption("--noise-seed", default="0")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    real = item.get_closest_marker("real_noise")
    with nullcontext() if real else seeded(item.config.getoption("--noise-seed") + item.nodeid):
        return (yield)
