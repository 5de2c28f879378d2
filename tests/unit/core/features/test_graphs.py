import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay_core.features.graphs import (
    contexts,
    graph_of,
    jaccard,
    merged,
    representatives,
    serialise,
    serialise_texts,
)


def test_a_graph_serialises_to_its_vertices_and_then_its_pairs():
    graph = graph_of({"a": 1, "b": 2, "c": 3}, {("a", "c"): 5, ("c", "b"): 6, ("a", "z"): 9})
    assert serialise(graph, ["a", "b", "c", "d"]).tolist() == [1, 2, 3, 0, 0, 5, 0, 6, 0, 0]


def test_merging_adds_weights_whichever_way_an_edge_is_named():
    one = graph_of({"a": 1, "b": 1}, {("a", "b"): 1})
    other = graph_of({"b": 2, "a": 1, "c": 3.5}, {("b", "a"): 2})
    whole = merged([one, other])
    assert serialise(whole, ["a", "b", "c"]).tolist() == [2, 3, 3.5, 3, 0, 0]
    assert representatives(whole, 2) == ["b", "a"]


def test_weighted_jaccard():
    others = np.array([[1.0, 2, 0], [0, 0, 4], [2, 1, 1], [0, 0, 0]])
    assert jaccard(others[0], others) == pytest.approx([1, 0, 2 / 5, 0])
    assert jaccard(others[3], others[3]) == 0


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from("abcdxyz"), max_size=14), max_size=4),
    st.lists(st.sampled_from(["a", "b", "c", "d", "two words", "?"]), unique=True),
)
def test_texts_serialise_as_their_own_graphs_do(texts, vertices):
    rows = serialise_texts([" ".join(words) for words in texts], vertices).toarray()
    for row, words in zip(rows, texts, strict=True):
        graph = graph_of(dict.fromkeys(words, 1), dict.fromkeys(contexts(words), 1))
        assert row.tolist() == serialise(graph, vertices).tolist()
