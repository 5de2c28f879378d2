"""Strategies that damage a sound input a little, so that fuzzing gets past the first check."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from assay_core.chain.records import Deployment

DEPLOYMENT = Deployment(chain_id=1, contract="0x" + "1" * 40, id="2" * 64, first_block=0)
fuzz = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

_EDGES = st.sampled_from(
    [
        *(None, True, 0, -1, 2**31, 2**63 - 1, -(2**63), 2**64 - 1, 1e308, 5e-324, -0.0, 0.5),
        *(float("nan"), float("inf"), "", "\0", "0x", "00", "f" * 64, "é" * 300, [], {}, [[]]),
    ]
)
values = st.recursive(
    _EDGES | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@st.composite
def damaged_bytes(draw, sound):
    """A few bytes replaced, left out or put in, or the end cut off."""
    start = draw(st.integers(0, len(sound)))
    end = start + draw(st.integers(0, 4) | st.just(len(sound)))
    return sound[:start] + draw(st.binary(max_size=4)) + sound[end:]


def _paths(tree, path=()):
    yield path
    if isinstance(tree, dict | list | tuple):
        for key in list(tree) if isinstance(tree, dict) else range(min(len(tree), 2)):
            yield from _paths(tree[key], (*path, key))


def _replaced(tree, path, value):
    if not path:
        return value
    copy = dict(tree) if isinstance(tree, dict) else list(tree)
    if value is ... and len(path) == 1:
        del copy[path[0]]
    else:
        copy[path[0]] = _replaced(tree[path[0]], path[1:], value)
    return copy


def damaged_tree(sound):
    """One value anywhere in a document, replaced or left out."""
    paths = st.sampled_from(list(_paths(sound))[1:])
    return st.builds(_replaced, st.just(sound), paths, _EDGES | st.just(...) | values)
