"""A curious partner tries to tell whether one of the other owner's rows is blank.

It knows the id, its own values, its own noise, its keys and all other rows, and it reads everything
that it can decrypt. The μ that was charged is read from the ledger.
"""

import numpy as np
import pytest

from assay_core.privacy import joint
from assay_core.privacy.accounting import Cost
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.parcels import Parcel
from assay_core.privacy.steps import GRID
from assay_node.joins import products
from assay_node.privacy import joined
from assay_node.privacy.filter import PrivacyFilter, noise
from assay_node.privacy.ledger import Ledger
from tests.noise import seeded
from tests.owners import Owners
from tests.privacy_audit.games import COST, Game

IDS = np.array(["canary", "b", "c"], object)
LEFT, RIGHT = (joint.Factor(at, lambda e: e.rows["x"], 1, 1.0) for at in (0, 1))
PRODUCT = joint.Product(LEFT, RIGHT, Cost(mu2=COST.mu2))
WHOLE = products.SCALE**2
DOUBT = 0.01


def side(left, right):
    """The owners, whose values lie far beyond the clip, and the step that multiplies."""
    owners = Owners(*({"lot": IDS, "x": np.array([x, 1e6, 1e6])} for x in (left, right)))
    shared = owners.match((4, 4), most=4)
    encrypt = joint.Encrypt(name="e", part="all", shared=shared, factors={0: (LEFT, (1,))})
    return owners, joint.SharedSums(
        name="s",
        cost=joint.cost_of_sums({}, [PRODUCT]),
        part="all",
        shared=shared,
        own={},
        products=[PRODUCT],
        encrypted=owners.answer(encrypt),
    )


def released(ledger, job, owners, owner, step, number=0):
    own = owners.rows[owner]
    through = PrivacyFilter(ledger, job, own.examples, exchange=own.answer)
    return Parcel.from_bytes(through.release(step, number, "head"))


def key_holder(ledger, job, side):
    """It decrypts every coefficient near the sum. One that has no mask counts in place of it."""
    owners, step = side
    letter = owners.letters[0].read(1, released(ledger, job, owners, 1, step))
    places = [*range(4), *range(products.DEGREE - 5, products.DEGREE)]
    values = owners.rows[0]._key.coefficients(letter, places)[0]
    *others, total = ((values + 2**37) % 2**38 - 2**37) / WHOLE
    bare = [abs(value) for value in others if abs(value) < 4]
    return sum(bare) if len(bare) > 2 else total


@pytest.fixture
def ledger(tmp_path):
    with seeded(0):
        yield Ledger(tmp_path / "ledger.sqlite")


@pytest.fixture(scope="module")
def against_the_multiplier():
    return Game((side(1e6, np.nan), side(1e6, 1e6)), key_holder)


def test_the_key_holder_finds_no_more_than_the_charge(ledger, against_the_multiplier):
    found = against_the_multiplier.play(ledger, 100, DOUBT)
    assert 0.5 < found.low <= found.charged <= found.high


@pytest.mark.parametrize("fault", ["no masks", "no noise"])
def test_the_audit_would_find_a_fault(ledger, against_the_multiplier, monkeypatch, fault):
    if fault == "no masks":
        monkeypatch.setattr(products, "_uniform", lambda count, _: np.zeros(count, np.uint64))
    else:
        monkeypatch.setattr(joined, "noise", lambda size, _: np.zeros(size))
    found = against_the_multiplier.play(ledger, 50, DOUBT)
    assert found.low > found.charged


def test_the_multiplier_finds_no_more_than_the_charge(ledger, monkeypatch):
    """It takes its own noise out of the public release. One product serves all trials."""
    drawn, sides = [], []
    monkeypatch.setattr(joined, "noise", lambda *given: drawn.append(noise(*given)) or drawn[-1])
    for left in (np.nan, 1e6):
        owners, step = side(left, 1e6)
        decrypt = joint.Decrypt(name="d", part="all", sums=step, inbox=owners.answer(step))
        sides.append((owners, decrypt, drawn[-1][0]))

    def multiplier(ledger, job, side):
        owners, decrypt, own_noise = side
        released(ledger, job, owners, 0, decrypt.sums)
        values = released(ledger, job, owners, 0, decrypt, 1).values
        return unpack_values(values, 1)[0] / GRID - own_noise

    found = Game(tuple(sides), multiplier).play(ledger, 200, DOUBT)
    assert 1 < found.low <= found.charged <= found.high
