import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save

from assay_core.base.errors import ProtocolError
from assay_core.privacy.grid import LARGEST, pack_values, unpack_values


@settings(derandomize=True)
@given(st.lists(st.integers(-100, 100) | st.integers(-LARGEST, LARGEST), min_size=1, max_size=60))
def test_values_come_back_whole(values):
    assert unpack_values(pack_values(np.array(values, float)), len(values)).tolist() == values


def test_noise_with_a_few_large_entries_takes_about_a_byte_each():
    values = np.rint(np.random.default_rng(0).normal(0, 8, 10_000))
    values[::100] = 1e6
    assert len(pack_values(values)) < 11_500


@pytest.mark.parametrize(
    ("values", "at"),
    [([1.0, np.nan], []), ([1, 2, 3], []), ([1, 2], [2]), ([1, 2], [-1]), ([1, 2], [1, 1])],
)
def test_a_malformed_release_is_refused(values, at):
    values, at = np.array(values), np.array(at, np.int32)
    values = values.astype(np.float32 if values.dtype.kind == "f" else np.int8)
    with pytest.raises(ProtocolError, match="malformed"):
        unpack_values(save({"values": values, "at": at, "large": at}), 2)
