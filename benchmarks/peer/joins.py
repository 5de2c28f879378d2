"""The peers of benchmarks/joins.py. It needs `openmined.psi`, `phe` and `gmpy2`, and not Assay.

python joins.py intersection IDS | paillier ROWS LEFT RIGHT     prints the CPU seconds
"""

import random
import sys
import time

SAMPLE = 300
SLOT_BITS, SCALE = 40, 1024


def intersection(count):
    """Only the client learns the result, and the ids are not normalised."""
    import private_set_intersection.python as psi

    ours, theirs = ([f"L{n}" for n in range(at, at + count)] for at in (0, count // 4))
    began = time.process_time()
    client, server = psi.client.CreateWithNewKey(True), psi.server.CreateWithNewKey(True)
    setup = server.CreateSetupMessage(1e-9, count, theirs, psi.DataStructure.RAW)
    found = client.GetIntersection(setup, server.ProcessRequest(client.CreateRequest(ours)))
    assert len(found) == count - count // 4
    return time.process_time() - began


def paillier(rows, left, right):
    """A row's left columns share one ciphertext. The work on rows is scaled up from a sample."""
    from gmpy2 import mpz, powmod
    from phe import generate_paillier_keypair

    public, private = generate_paillier_keypair(n_length=2048)
    assert left * SLOT_BITS < 2048
    a, b = (
        [[random.randrange(SCALE // 4) for _ in range(width)] for _ in range(SAMPLE)]
        for width in (left, right)
    )
    square, sums, began = mpz(public.nsquare), [mpz(1)] * right, time.process_time()
    for own, other in zip(a, b, strict=True):
        packed = mpz(public.raw_encrypt(sum(v << SLOT_BITS * at for at, v in enumerate(own))))
        sums = [s * powmod(packed, v, square) % square for s, v in zip(sums, other, strict=True)]
    middle = time.process_time()
    opened = [private.raw_decrypt(int(s * public.raw_encrypt(0) % square)) for s in sums]
    assert opened[0] % 2**SLOT_BITS == sum(x[0] * y[0] for x, y in zip(a, b, strict=True))
    return (middle - began) * rows / SAMPLE + time.process_time() - middle


if __name__ == "__main__":
    print(
        {"intersection": intersection, "paillier": paillier}[sys.argv[1]](*map(int, sys.argv[2:]))
    )
