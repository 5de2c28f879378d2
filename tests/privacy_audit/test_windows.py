"""One row stands in several examples of a series. All of them together are paid for.

The bounds here are exact and need no noise. They hold for every measure, because an example that
reads other rows than before is taken to change as much as the clip allows.
"""

import math
from collections import defaultdict
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from assay_core.base.errors import AssayError
from assay_core.data.series import Lag, Timeline
from assay_core.privacy.accounting import Cost
from assay_core.privacy.cuts import STRETCH, Cut, Grid
from assay_core.privacy.steps import Examples, LocalDpSgd, Outer, Schedule, Sum
from assay_node.privacy.filter import PrivacyFilter
from assay_node.privacy.ledger import Ledger, Use
from assay_node.privacy.windows import Windows

LAGS = {
    "own row": (Lag(),),
    "window": (Lag(), Lag(rows=1), Lag(rows=3)),
    "forecast": (Lag(time=2), Lag(time=5, oldest=6), Lag(rows=3, time=1)),
}
GRIDS = {
    "strict": Grid(1.0, True, 9),
    "crowded": Grid(1.0, False, 9),
    "in order": Grid(None, False, 9),
}
COST = Cost(mu2=10**9, delta=10**3)


def read_rows(rows, _, found):
    return {"ids": np.where(found < 0, -1, rows["id"][found]).T}


def messy(seed):
    """Unsorted, with gaps, repeated and uneven stamps, and times that are no times."""
    random = np.random.default_rng(seed)
    times = np.tile(np.arange(16.0), 2) + (seed % 2) * random.uniform(-0.5, 0.5, 32)
    series = np.repeat([7, 3], 16)
    picked = random.permutation(
        np.r_[np.arange(32)[random.random(32) < 0.93], random.choice(32, 2)]
    )
    times = np.r_[times[picked], np.nan, 1e308, -1e308, 15.0]
    return Timeline(times, np.r_[series[picked], 7, 7, 3, 5])


def weights(timeline, kept, cut):
    """For each part, the weight of each example, which is named by all that a measure can see."""
    own = Timeline(timeline.times[kept], timeline.series[kept])
    seen = Windows(own, 0).in_slots(cut, {"id": np.flatnonzero(kept)})
    names = [
        *zip(
            map(tuple, seen.examples.rows["ids"].tolist()), seen.examples.rows[STRETCH], strict=True
        )
    ]
    found = {}
    for part in ("all", "training", "held_out"):
        found[part] = defaultdict(float)
        for (ids, stretch), weight in zip(names, seen.weights_in(part, 0.2), strict=True):
            found[part][ids, stretch * (part == "held_out")] += weight
    return found


def worst_loss(cut, seeds=range(4)):
    """The most that removing one row costs, as a multiple of what the ledger charges."""
    worst = 0.0
    for timeline in map(messy, seeds):
        everything = np.ones(len(timeline.times), bool)
        before = weights(timeline, everything, cut)
        for row in range(len(everything)):
            after = weights(timeline, np.arange(len(everything)) != row, cut)
            moved = {
                part: sum(
                    abs(before[part][e] - after[part][e]) for e in {*before[part], *after[part]}
                )
                for part in before
            }
            # Each part may spend the whole charge, and μ adds up in squares.
            worst = max(worst, moved["all"], math.hypot(moved["training"], moved["held_out"]))
    return worst


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("lags", LAGS)
def test_no_row_moves_the_two_parts_by_more_than_one_clip(lags, grid, by_time):
    cut = Cut(LAGS[lags], read_rows, (GRIDS[grid],), by_time)
    assert 0.25 < worst_loss(cut) <= 1 + 1e-12


@pytest.mark.parametrize(
    ("grid", "name", "fault"),
    [
        ("strict", "reach", lambda self, lags: len(lags) - 1),
        ("crowded", "reach", lambda self, lags: len(lags)),
        ("in order", "reach", lambda self, lags: 2 * len(lags) - 1),
        ("strict", "weights", lambda self, lags: (1 / self.reach(lags),) * 2),
    ],
    ids=["a row too few", "replaced rows", "shifted rows", "the moving border"],
)
def test_a_window_that_is_not_paid_for_is_caught(grid, name, fault):
    with patch.object(Grid, name, fault):
        assert worst_loss(Cut(LAGS["window"], read_rows, (GRIDS[grid],))) > 1.05


@pytest.mark.parametrize("grid", GRIDS)
def test_no_example_reads_another_series_or_a_row_that_is_too_late(grid):
    timeline, cut = messy(1), Cut(LAGS["forecast"], read_rows, (GRIDS[grid],))
    rows = {"id": np.arange(len(timeline.times))}
    ids = Windows(timeline, 0).in_slots(cut, rows).examples.rows["ids"]
    read = np.where(ids < 0, ids[:, :1], ids)
    assert (timeline.series[read] == timeline.series[ids[:, :1]]).all()
    assert len(ids) or grid != "crowded"
    assert (timeline.times[ids[:, 1]] <= timeline.times[ids[:, 0]] - 2).all()


def test_a_named_unit_holds_whole_windows_and_one_weight():
    timeline = messy(0)
    units = (np.nan_to_num(timeline.times).clip(0, 15) // 6).astype(np.int64)
    cut, rows = Cut(LAGS["window"], read_rows, (Grid(),)), {"id": np.arange(len(units))}
    seen = Windows(timeline, 0).within_units(cut, rows, units, np.array([0.1, 0.5, 0.9]))
    ids = seen.examples.rows["ids"]
    read = np.where(ids < 0, ids[:, :1], ids)
    assert (ids[:, -1] >= 0).any()
    assert (units[read] == seen.units[:, None]).all()
    assert (timeline.series[read] == timeline.series[ids[:, :1]]).all()
    assert np.bincount(seen.units, seen.weights_in("held_out", 0.2)) == pytest.approx([1, 0, 0])
    assert np.bincount(seen.units, seen.weights_in("training", 0.2)) == pytest.approx([0, 1, 1])


@pytest.fixture
def privacy(tmp_path):
    ledger, timeline = Ledger(tmp_path / "ledger"), messy(0)
    ledger.hold("job", Use(kind="job", dataset="d"), COST + COST, {}, math.inf)
    rows = Examples({"id": np.arange(len(timeline.times))})
    return PrivacyFilter(ledger, "job", rows, windows=Windows(timeline, 0))


def test_a_job_cannot_move_the_border_of_its_held_out_part(privacy):
    cut = Cut(LAGS["window"], read_rows, (GRIDS["strict"],))
    step = Sum(
        "count", lambda e: [Outer(np.ones((len(e), 1)))], 1, 1.0, COST, held_out=0.2, cut=cut
    )
    privacy.release(step, 0, "")
    moved = replace(step, part="held_out", cut=replace(cut, grids=(Grid(1.0, True, 30),)))
    with pytest.raises(AssayError, match="held-out share cannot change"):
        privacy.release(moved, 1, "")


def test_examples_that_share_rows_are_never_sampled(privacy):
    cut = Cut(LAGS["window"], read_rows, (GRIDS["strict"],))
    step = LocalDpSgd("descent", lambda e, batch, _: [], 1, 1.0, Schedule(2, 2, COST), cut=cut)
    with pytest.raises(AssayError, match="own log"):
        privacy.release(step, 0, "")
