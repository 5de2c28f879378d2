import numpy as np
import pytest
from cryptography.exceptions import InvalidTag

from assay_core.privacy import joint
from assay_core.privacy.accounting import Cost
from assay_core.privacy.grid import unpack_values
from assay_core.privacy.parcels import Parcel
from assay_core.privacy.steps import GRID, Outer, Sum
from assay_node.joins import matching
from tests.owners import Owners

EXACT = Cost(mu2=10**17)
"""The noise is then 1e-4 of the clip."""


def table(values):
    """`values` are pairs of an id and a number."""
    ids, numbers = zip(*values, strict=True)
    return {"lot": np.array(ids, object), "x": np.array(numbers, float)}


def product_of(owners, shared, clip=100.0):
    """Σ x · x over the shared ids, between the first two owners."""
    left, right = (joint.Factor(at, lambda e: e.rows["x"], 1, clip) for at in (0, 1))
    product = joint.Product(left, right, EXACT)
    encrypt = joint.Encrypt(name="e", part="all", shared=shared, factors={0: (left, (1,))})
    sums = joint.SharedSums(
        name="s",
        part="all",
        shared=shared,
        own={},
        products=[product],
        encrypted=owners.answer(encrypt),
    )
    decrypt = joint.Decrypt(name="d", sums=sums, inbox=owners.answer(sums))
    owners.restart()
    return unpack_values(owners.answer(decrypt)[0].values, 1)[0] * product.sigma / GRID


def own_sum(owners, shared, owner):
    step = Sum("x", lambda e: [Outer(e.rows["x"][:, None])], 1, 100.0, EXACT)
    sums = joint.SharedSums(
        name="s", part="all", shared=shared, own={owner: step}, products=(), encrypted={}
    )
    return unpack_values(owners.answer(sums)[owner].values, 1)[0] * step.sigma("gaussian") / GRID


def test_ids_match_across_case_spaces_and_decimal_zeros():
    owners = Owners(
        table([("Ab-1", 10), (" 7", 20), ("only", 30), (None, 40), ("", 50), ("7.5", 60)]),
        table([(None, 90), ("7.0", 50), ("aB-1 ", 80), ("", 90), ("other", 90), ("75", 90)]),
    )
    shared = owners.match((9, 12), most=8)
    assert product_of(owners, shared) == pytest.approx(10 * 80 + 20 * 50, abs=20)


def test_the_rows_of_a_repeated_id_share_one_weight_and_an_empty_row_has_none():
    owners = Owners(
        table([("a", 10), ("A", 30), ("a", np.nan), ("b", np.nan), ("c", 1e9)]),
        table([("a", 50), ("a", 70), ("b", 90), ("c", 10)]),
    )
    shared = owners.match((5, 5), most=4)
    assert own_sum(owners, shared, 0) == pytest.approx(20 + 100, abs=0.1)
    assert product_of(owners, shared) == pytest.approx(20 * 60 + 100 * 10, abs=20)


def test_four_owners_use_the_ids_that_all_hold_across_pages_and_restarts(monkeypatch):
    for module in (joint, matching):
        monkeypatch.setattr(module, "PAGE", 16)
    held = [[n for n in range(60) if n % prime] for prime in (2, 3, 5, 7)]
    owners = Owners(*(table([(str(n), n) for n in own]) for own in held))
    shared = owners.match((31, 70, 48, 55), most=20, between=owners.restart)
    common = set.intersection(*map(set, held))
    assert own_sum(owners, shared, 3) == pytest.approx(sum(common), abs=0.1)
    assert product_of(owners, shared) == pytest.approx(sum(n * n for n in common), rel=0.01)


def test_the_size_of_a_parcel_does_not_depend_on_the_ids():
    def sizes(*held):
        owners = Owners(*(table([(str(n), 1) for n in own]) for own in held))
        blinded = owners.answer(joint.Blind(name="b", lengths=(40, 50), page=0))
        parcels = [*blinded.values(), *owners.match((40, 50)).compared.values()]
        return [len(parcel.to_bytes()) for parcel in parcels]

    assert sizes(range(40), range(40)) == sizes([1], range(100, 130))


def test_a_partner_cannot_send_more_ids_than_it_counted():
    owners = Owners(table([("a", 1)]), table([(str(n), 1) for n in range(30)]))
    agreed = joint.Blind(name="b", lengths=(5, 5), page=0)
    inbox = owners.answer(joint.Blind(name="b", lengths=(5, 30), page=0))
    with pytest.raises(ValueError, match="more or fewer ids"):
        owners.rows[0].answer(joint.BlindAgain(name="a", blinded=agreed, inbox=inbox))


def test_only_its_recipient_reads_a_letter_and_nobody_alters_it():
    first, second, third = Owners(*[table([("a", 1)])] * 3).letters
    letter = first.write([1], b"the content")
    assert second.read(0, Parcel(letters=[letter])) == b"the content"
    stolen = letter.model_copy(update={"keys": ((2, letter.keys[0][1]),)})
    altered = letter.model_copy(update={"body": letter.body[:-1] + bytes([letter.body[-1] ^ 1])})
    for reader, changed in ((third, stolen), (second, altered)):
        with pytest.raises(InvalidTag):
            reader.read(0, Parcel(letters=[changed]))
