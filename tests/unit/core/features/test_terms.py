import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay_core.features.terms import hashed, terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tool_wear: X-ray, 3 mm!", ["tool", "wear", "x", "ray", "3", "mm"]),
        ("Größe GRÖSSE O\u0308l", ["grösse", "grösse", "öl"]),
        ("轴承温度，泵 P12坏了", ["轴承", "承温", "温度", "泵", "p12", "坏了"]),
        ("ﾎﾟﾝﾌﾟ ＡＢＣ", ["ポン", "ンプ", "abc"]),
        ("तापमान ok", ["तापमान", "ok"]),
        ("a" * 41 + " b\ud800c\0d", ["b", "c", "d"]),
        ("", []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("abZ9 _-\n.", max_size=40))
def test_plain_text_is_cut_as_a_regular_expression_cuts_it(text):
    assert terms(text) == re.findall("[a-z0-9]+", text.lower())


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.none() | st.text("aß 温度\u0308ﬁ", max_size=12), max_size=5))
def test_a_row_counts_its_own_terms_whatever_its_neighbours(texts):
    counts = hashed(texts, 2**20)
    assert counts.shape == (len(texts), 2**20)
    for row, text in enumerate(texts):
        assert (counts[[row]] != hashed([text], 2**20)).nnz == 0
        assert sorted(counts[[row]].data) == sorted(Counter(terms(text or "")).values())


def test_many_texts_give_the_rows_that_each_gives_alone():
    texts = [f"pump {n} " * (n % 50) for n in range(3000)]
    counts = hashed(texts, 512)
    assert counts.dtype == np.float32
    assert counts.sum(axis=1).tolist() == [2 * (n % 50) for n in range(3000)]
    assert (counts[[2999]] != hashed(texts[-1:], 512)).nnz == 0


def test_the_hash_is_pinned_because_stored_models_depend_on_it():
    assert hashed(["pump", "größe", "温度"], 2**20).indices.tolist() == [56545, 747248, 358326]


def test_counting_terms_does_not_import_scikit_learn():
    code = "import sys, assay_core.features.terms as t; t.hashed(['a'], 8); "
    code += "print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
