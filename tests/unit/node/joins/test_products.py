import msgpack
import numpy as np
import pytest
from tenseal import sealapi as seal

from assay_node.joins import products
from assay_node.joins.products import DEGREE, SCALE, Key, multiply

KEY = Key(b"secret")


@pytest.mark.parametrize(("rows", "left", "right"), [(1, 1, 1), (700, 33, 3), (9_000, 1, 2)])
def test_the_product_is_exact(rows, left, right):
    random = np.random.default_rng(rows)
    a, b = (random.integers(-SCALE, SCALE, (rows, width)) for width in (left, right))
    b[:, 1:2], noise = 0, random.integers(-(2**33), 2**33, (left, right))
    product = Key(b"secret").decrypt(multiply(KEY.encrypt(a), b, noise), left)
    assert np.array_equal(product, a.T @ b + noise)


def test_the_largest_sum_that_a_join_allows_does_not_wrap():
    full = np.full((100_000, 1), SCALE)
    product = KEY.decrypt(multiply(KEY.encrypt(full), -full, np.array([[-(2**34)]])), 1)
    assert product == -100_000 * SCALE * SCALE - 2**34


def test_another_key_decrypts_nothing():
    ones = np.ones((5, 1), np.int64)
    assert Key(b"other").decrypt(multiply(KEY.encrypt(ones), ones, ones[:1]), 1) != 6


def test_equal_columns_give_other_ciphertexts():
    first, second = (msgpack.unpackb(KEY.encrypt(np.ones((5, 1), np.int64))) for _ in range(2))
    assert not set(first) & set(second)


@pytest.mark.parametrize("value", [0, SCALE])
def test_a_product_shows_only_masks_and_flooded_error_beside_its_sums(value):
    encrypted = KEY.encrypt(np.ones((DEGREE // 2, 2), np.int64))
    product = multiply(encrypted, np.full((DEGREE // 2, 1), value), np.zeros((2, 1), np.int64))
    shares = KEY.coefficients(product, range(DEGREE))[0] / 2**products.PLAIN_BITS
    assert np.histogram(shares, 8, (0, 1))[0].min() > 0.8 * DEGREE / 8
    (ciphertext,) = products.ciphertexts(msgpack.unpackb(product))
    # Without the flood, 12 bits would be left before the error spoils the result.
    assert seal.Decryptor(products._context(), KEY.secret).invariant_noise_budget(ciphertext) <= 1
