"""The filter's proof needs what a step gives for a row to depend on that row alone."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import assay_core
from assay_core.privacy.accounting import Cost
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.steps import (
    GRID,
    BatchedSum,
    Dealt,
    Examples,
    LocalDpSgd,
    Outer,
    SparseHistogram,
    Sum,
)
from assay_node.privacy.filter import PrivacyFilter
from assay_node.privacy.ledger import Ledger, Use
from tests.encoders import at_hand
from tests.privacy_audit.jobs import JOBS, extreme, joined, ordinary, steps_of, taken
from tests.privacy_audit.join_steps import JOINS, join_steps

ROWS = joined(ordinary(24, seed=50), extreme())
COUNT = len(ROWS["heat"])
SUBSETS = [
    np.arange(24),
    np.arange(COUNT)[::-3],
    np.arange(30, 50),
    *(np.array([row]) for row in (0, COUNT - 9, COUNT - 6)),
    np.arange(0),
]
FAINT_NOISE = Cost(mu2=10**17)


def measured(step, rows):
    """Each row's strings, or each factor of each block with a line for each row."""
    examples = Examples(rows)
    with np.errstate(all="ignore"):
        if isinstance(step, SparseHistogram):
            return [np.array([repr(list(keys)) for keys in step.measure(examples)], object)]
        if isinstance(step, LocalDpSgd):
            so_far = np.linspace(-1, 1, step.size, dtype=np.float32)
            return _in_passes(step, examples, so_far)
        if isinstance(step, BatchedSum):
            return _in_passes(step, examples)
        return _factors(step.measure(examples))


def _factors(blocks):
    return [side for block in blocks for side in (block.right, block.left) if side is not None]


def _in_passes(step, examples, *more):
    rows = np.arange(len(examples))
    passes = np.split(rows, range(step.rows_at_once, len(rows), step.rows_at_once))
    found = zip(*(_factors(step.measure(examples, some, *more)) for some in passes), strict=True)
    return [(sparse.vstack if sparse.issparse(one[0]) else np.concatenate)(one) for one in found]


def check_rows_are_independent(step):
    together = measured(step, ROWS)
    for subset in SUBSETS:
        for alone, among in zip(measured(step, taken(ROWS, subset)), together, strict=True):
            among = among[subset]
            assert alone.shape == among.shape, step.name
            if isinstance(step, SparseHistogram):
                assert alone.tolist() == among.tolist(), step.name
            elif sparse.issparse(alone):
                assert np.abs((alone - among).data).max(initial=0) < 1e-5, step.name
            else:
                np.testing.assert_allclose(alone, among, 1e-3, 1e-3, err_msg=step.name)


def last_of_each_name(steps):
    return {step.name: step for step in steps}.values()


@pytest.fixture(params=[*JOBS, "profile"])
def job(request):
    if "encoder" in request.param and not at_hand():
        pytest.skip("The text encoder is not on this machine.")
    return request.param


def test_no_row_changes_what_another_gives_and_none_raises(job):
    for step in last_of_each_name(steps_of(job)):
        check_rows_are_independent(step)


@pytest.mark.parametrize("target", JOINS)
def test_nor_in_a_join(target):
    for step in join_steps(target):
        check_rows_are_independent(step)


def test_the_jobs_yield_every_step_that_the_source_names():
    sources = (path.read_text() for path in Path(assay_core.__file__).parent.rglob("*.py"))
    makers = r"\w*Sum|SparseHistogram|LocalDpSgd|cls|allocator\.sum|allocator\.keys|plants\.measure"
    built = rf'\b(?:{makers})\(\s*"([^"]+)"'
    named = {name for source in sources for name in re.findall(built, source)}
    jobs = [job for job in [*JOBS, "profile"] if "encoder" not in job or at_hand()]
    missed = named - {step.name for job in jobs for step in steps_of(job)}
    missed -= {step.name for target in JOINS for step in join_steps(target)}
    missed.remove("committee's own step")  # It stands in for a step, and nobody releases it.
    assert "row count" in named
    assert missed <= (set() if at_hand() else {"text length", "encoded rows"})


@pytest.mark.parametrize(
    "job",
    [
        "table, number",
        "table, classes",
        "text, terms",
        "table, mlp",
        "table, vote",
        "statistics, number",
        "anomalies",
    ],
)
@pytest.mark.parametrize("first_lie", [0, 2, 6])
def test_nor_after_a_transcript_of_lies(job, first_lie):
    for step in last_of_each_name(steps_of(job, first_lie)):
        check_rows_are_independent(step)


def test_a_unit_of_extreme_rows_moves_no_sum_past_its_clip(job, tmp_path):
    ledger = Ledger(tmp_path / "ledger")

    def released(job, step, count):
        units = np.minimum(np.arange(count), 10)
        privacy = PrivacyFilter(ledger, job, Examples(taken(ROWS, slice(count))), units)
        return unpack_values(privacy.release(step, count, ""), step.size) / GRID / FAINT_NOISE.mu

    with ledger.transaction():
        for step in last_of_each_name(steps_of(job)):
            # The unit may lie outside a step's sample, so the step is tried on all rows too.
            for share in {step.sampled, 1.0} if isinstance(step, Sum) else ():
                tried = replace(step, cost=FAINT_NOISE, part="all", sampled=share)
                name = f"{step.name} {share}"  # Both releases are of one job, to get one sample.
                ledger.hold(
                    name, Use(kind="job", dataset="d"), FAINT_NOISE + FAINT_NOISE, {}, math.inf
                )
                moved = np.linalg.norm(released(name, tried, COUNT) - released(name, tried, 10))
                assert 0 < moved < 1.01, step.name


def test_a_unit_is_dealt_whole_to_one_partition_that_only_the_key_decides(tmp_path):
    units = np.repeat(np.arange(40), 3)
    part = Sum("units", lambda e: [Outer(e.rows["own"])], 40, 1.0, FAINT_NOISE, part="all")
    step = replace(
        Dealt.of([replace(part, clip=c) for c in (0.5, 1, 2, 9)], FAINT_NOISE), part="all"
    )

    def dealt(ledger, job):
        ledger.hold(job, Use(kind="job", dataset="d"), FAINT_NOISE, {}, math.inf)
        privacy = PrivacyFilter(ledger, job, Examples({"own": 1e6 * np.eye(40)[units]}), units)
        sums = unpack_values(privacy.release(step, 0, ""), step.size)
        return (sums / GRID / FAINT_NOISE.mu).reshape(4, 40).round(2)

    ledger = Ledger(tmp_path / "ledger")
    first = dealt(ledger, "one")
    assert (np.sort(first, axis=0).T == [0, 0, 0, 1]).all()
    assert (dealt(ledger, "two") != first).any()
    assert (dealt(Ledger(tmp_path / "other"), "one") != first).any()


@pytest.mark.parametrize(
    "fault",
    [
        lambda heat: heat - np.median(heat[np.isfinite(heat)]),
        lambda heat: np.arange(len(heat)),
        lambda heat: np.array([float(int(value)) for value in heat]),
        lambda heat: heat + 0 * np.nanmin(np.clip(heat, 0, 1)),
    ],
    ids=["centred by the others", "by its place", "fails on NaN", "fails without rows"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_check_catches_a_planted_measure(fault):
    step = Sum("planted", lambda e: [Outer(fault(e.rows["heat"])[:, None])], 1, 1.0, FAINT_NOISE)
    with pytest.raises((AssertionError, ValueError)):
        check_rows_are_independent(step)
