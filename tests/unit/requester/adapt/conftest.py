import numpy as np
import pandas as pd
import pytest

from assay.simulation import simulate
from assay_core.data.manifest import Column
from assay_core.models.task import Task

FEATURES = tuple(Column(name=name, type="number") for name in "abc")
STATES = ("cold", "hot", "normal")


def plant(rows, seed):
    """`y` is a curved function of three sensors, and `state` says which third it is in."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"abc"])
    frame["y"] = 50 + 4 * np.sin(1.5 * frame.a) + 2 * frame.b * frame.c + rng.normal(0, 0.5, rows)
    frame["state"] = np.select([frame.y < 48, frame.y > 52], STATES[:2], STATES[2])
    return frame


def trained(target):
    frames = [plant(6_000, seed) for seed in (100, 101, 102)]
    providers = [{name: frame[name].to_numpy() for name in frame} for frame in frames]
    return simulate(Task(target=target, features=FEATURES, epsilon=4), providers).model


@pytest.fixture(scope="session", name="plant")
def plant_fixture():
    return plant


@pytest.fixture(scope="session")
def regression():
    return trained(Column(name="y", type="number"))


@pytest.fixture(scope="session")
def classifier():
    return trained(Column(name="state", type="category", categories=STATES))
