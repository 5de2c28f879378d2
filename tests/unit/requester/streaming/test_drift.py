import numpy as np
import pytest
from scipy.signal import lfilter

from assay_core.data.manifest import Column
from assay_core.features.encoding import Encoding
from assay_core.features.scaling import Scale
from assay_requester.streaming.drift import FALSE_ALARMS, WINDOW, DriftDetector

NAMES = "abcd"
ENCODING = Encoding(
    features=tuple(Column(name=name, type="number") for name in NAMES),
    scales={name: (Scale(centre=10, spread=2),) for name in NAMES},
    categories={},
)


def sensors(seed, rows, memory=0, slow=1.0):
    """With the trained distribution. The share `slow` of it forgets over `memory` rows."""
    random, keep = np.random.default_rng(seed), np.exp(-1 / memory) if memory else 0
    steps = random.normal(size=(rows, 4)) * np.sqrt(1 - keep**2)
    steps[0] = random.normal(size=4)
    wander = lfilter([1], [1, -keep], steps, axis=0)
    values = np.sqrt(slow) * wander + np.sqrt(1 - slow) * random.normal(size=(rows, 4))
    return dict(zip(NAMES, (10 + 2 * values).T, strict=True))


@pytest.mark.parametrize(("memory", "slow"), [(0, 1), (30, 1), (1_000, 1), (5_000, 0.3)])
def test_false_alarms_stay_below_the_stated_rate(memory, slow):
    streams = (sensors(seed, 200 * WINDOW, memory, slow) for seed in range(15))
    alarms = sum(c.drifted for rows in streams for c in DriftDetector(ENCODING).watch(rows))
    assert alarms <= 15 * 200 * FALSE_ALARMS


@pytest.mark.parametrize(("memory", "spreads"), [(0, 1.5), (1_000, 8)])
def test_a_shift_is_found_in_its_first_window_and_so_is_its_end(memory, spreads):
    rows = sensors(1, 5_000, memory)
    rows["b"][3_000:4_000] += 2 * spreads
    rows["c"][::3] = np.nan
    found = [(c.row, c.column, c.drifted) for c in DriftDetector(ENCODING).watch(rows)]
    assert found == [(3_099, "b", True), (4_099, "b", False)]


def test_a_creeping_or_wild_sensor_is_found():
    rows = sensors(2, 40_000)
    rows["a"] += np.linspace(0, 2 * 2, 40_000)
    rows["d"][9_000:] = 10 + 5 * (rows["d"][9_000:] - 10)
    assert {c.column for c in DriftDetector(ENCODING).watch(rows)} == {"a", "d"}
