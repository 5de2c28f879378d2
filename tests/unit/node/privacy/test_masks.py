import itertools
import math

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from assay_core.aggregation.masked import SEALED_GRID, Seal, unmask
from assay_core.privacy.accounting import cost_of
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.steps import Examples, Outer, Sum
from assay_core.protocol.details import public_hex
from assay_node.privacy.filter import PrivacyFilter
from assay_node.privacy.ledger import Ledger, Use
from assay_node.privacy.masks import Masks

seeded = settings(derandomize=True, deadline=None, max_examples=40)


def members(count):
    keys = [X25519PrivateKey.from_private_bytes(bytes([n + 1]) * 32) for n in range(count)]
    return [Masks(key, at, [public_hex(k) for k in keys]) for at, key in enumerate(keys)]


def sealed_sum(folder, seal, step):
    ledger, released = Ledger(folder / "ledger"), []
    for at, masks in enumerate(members(len(seal.roster))):
        ledger.hold(str(at), Use(kind="job", dataset="d"), step.cost, {}, math.inf)
        privacy = PrivacyFilter(ledger, str(at), Examples({"x": np.zeros(500)}), masks=masks)
        released.append(unpack_values(privacy.release(step, 0, "head", seal), step.size))
    return unmask(released, step.size)


@seeded
@given(st.sets(st.integers(0, 7), min_size=2), st.integers(1, 300), st.integers(0, 2**32))
def test_the_masked_sum_equals_the_plain_one(roster, size, seed):
    seal, masks = Seal(tuple(sorted(roster)), 2), members(8)
    plain = np.random.default_rng(seed).integers(-seal.reach, seal.reach + 1, (len(roster), size))
    masked = [
        values.astype(np.int32) + masks[at].mask("head", seal.roster, size)
        for at, values in zip(seal.roster, plain, strict=True)
    ]
    assert np.array_equal(unmask(masked, size), plain.sum(axis=0))


def test_a_masked_update_looks_uniform():
    masked = members(3)[1].mask("head", (0, 1, 2), 50_000) + np.int32(1234)
    for byte in masked.view(np.uint8).reshape(-1, 4).T:
        assert stats.chisquare(np.bincount(byte, minlength=256)).pvalue > 1e-4


def test_a_mask_binds_the_history_and_the_roster():
    masks = members(4)[0]
    variants = [("a", (0, 1)), ("b", (0, 1)), ("a", (0, 1, 2))]
    for one, other in itertools.combinations(variants, 2):
        assert not np.any(masks.mask(*one, 100) == masks.mask(*other, 100))


@seeded
@given(st.lists(st.sampled_from("abcdefg"), min_size=3, max_size=9), st.data())
def test_any_honest_majority_adds_the_whole_noise(organisations, data):
    roster = data.draw(st.sets(st.sampled_from(range(len(organisations))), min_size=1))
    seal, everyone = Seal.over(organisations, sorted(roster)), set(organisations)
    for honest in itertools.combinations(everyone, len(everyone) // 2 + 1):
        if present := sum(organisations[at] in honest for at in roster):
            assert present / seal.honest >= 1


def test_the_privacy_filter_adds_its_share_of_the_noise(tmp_path):
    step = Sum("zeros", lambda e: [Outer(np.zeros((500, 40_000), "f4"))], 40_000, 1.0, cost_of(1.0))
    total = sealed_sum(tmp_path, Seal.over("abcde", range(5)), step) / SEALED_GRID
    assert abs(total.var() / (5 / 3) - 1) < 0.04


def test_a_huge_sum_cannot_wrap(tmp_path):
    cost = cost_of(1.0).model_copy(update={"mu2": 2**62})
    seal = Seal(tuple(range(8)), 5)
    assert sealed_sum(tmp_path, seal, Sum("ones", ones, 1, 1.0, cost))[0] > 2**31 - 2**14


def ones(examples):
    return [Outer(np.ones((len(examples), 1)))]
