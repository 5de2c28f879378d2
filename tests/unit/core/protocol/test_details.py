from assay_core.chain.signing import Key
from assay_core.protocol.details import Details, decrypt, encrypt, exchange_key, public_hex

DETAILS = Details(target="emissions", features=("heat", "压力"), model="auto", epsilon=1.0)


def test_only_the_readers_can_read():
    *readers, outsider = (Key.generate() for _ in range(4))
    ciphertext = encrypt(DETAILS, b"seed", [public_hex(exchange_key(key)) for key in readers])
    assert [decrypt(ciphertext, key) for key in readers] == [DETAILS] * 3
    assert decrypt(ciphertext, outsider) is None
    assert b"emissions" not in bytes.fromhex(ciphertext)
    assert decrypt(ciphertext[:-2], readers[0]) is None
