import numpy as np
import pytest
from pydantic import ValidationError

from assay.simulation import release_alone
from assay_core.data.manifest import Column, Manifest
from assay_core.data.reading import read_bytes, read_table
from assay_core.features import profiles
from assay_core.features.profiles import Listing, Profile, merge, needs_release, profile, sketch
from assay_core.features.sketches import sketch_rows, unpack
from assay_core.privacy.accounting import FREE, cost_of
from assay_core.privacy.steps import Examples, SparseHistogram
from tests.corpus import NOTES, documents, listing, mean_sketch, profiled, vocabulary


@pytest.fixture(scope="module")
def large():
    return profiled(documents(0, 3000))


def steps_of(texts):
    steps = []

    def watched(asking):
        step = next(asking)
        while True:
            steps.append(step)
            try:
                step = asking.send((yield step))
            except StopIteration:
                return

    release_alone(watched(profile(NOTES, cost_of(1.0))), {"note": texts})
    return steps


def test_a_profile_names_frequent_terms_and_their_context(large):
    first, second = vocabulary(0)[:2]
    assert {first, second} <= large.terms.keys()
    assert tuple(sorted([first, second])) in {edge[:2] for edge in large.edges}
    assert large.rows == pytest.approx(3000, abs=250)
    assert len(large.model_dump_json()) < 40_000


def test_the_sketch_carries_the_noise_that_it_states(large):
    truth = mean_sketch(documents(0, 3000)) * 3000 / large.rows
    assert (unpack(large.weights) - truth).std() == pytest.approx(large.noise, rel=0.08)
    assert large.noise * large.rows > 1 / cost_of(1.0).mu


def test_a_word_of_a_single_row_never_shows():
    # It shares its stem, and so its buckets, with the most frequent term: the row does offer it.
    rare = vocabulary(0)[0] + "secret"
    texts = np.append(documents(0, 2000), f"{rare} " * 1000)
    keys = next(step for step in steps_of(texts) if isinstance(step, SparseHistogram))
    assert rare in keys.measure(Examples({"note": texts}))[-1]
    for _ in range(5):
        made = profiled(texts)
        assert made.terms
        assert "secret" not in made.model_dump_json()


@pytest.mark.parametrize("count", [0, 20, 2000])
def test_a_profile_spends_its_allowance_and_no_more(count):
    spent = sum((step.cost for step in steps_of(documents(0, count))), FREE)
    assert spent.within(cost_of(1.0))
    assert spent.mu2 > 0.99 * cost_of(1.0).mu2


def test_what_a_row_gives_does_not_depend_on_the_other_rows():
    texts = documents(0, 2000)
    for step in steps_of(texts)[1:]:
        among, alone = (step.measure(Examples({"note": rows})) for rows in (texts, texts[7:8]))
        if isinstance(step, SparseHistogram):
            assert among[7] == alone[0]
        else:
            assert (among[0].right[[7]] != alone[0].right).nnz == 0


def test_only_text_features_are_read():
    roles = ["private", "id", "outcome"]
    others = tuple(Column(name=role, type="text", role=role) for role in roles)
    assert not needs_release(Manifest(name="a", columns=(*others, Column(name="t", type="number"))))
    manifest = Manifest(name="a", columns=(*others, *NOTES.columns))
    rows = dict.fromkeys(roles, documents(1, 2000)) | {"note": documents(0, 2000)}
    made = release_alone(profile(manifest, cost_of(1.0)), rows)
    assert vocabulary(0)[0] in made.terms
    assert not made.terms.keys() & set(vocabulary(1))


def test_empty_cells_give_a_profile_of_noise():
    made = profiled([None, "", "the 12"] * 100)
    assert not made.terms
    assert unpack(made.weights).std() == pytest.approx(made.noise, rel=0.08)


def test_a_sample_of_many_rows_gives_the_same_weights(monkeypatch):
    monkeypatch.setattr(profiles, "_SAMPLE", 3000)
    texts = np.concatenate([documents(0, 6000), documents(1, 6000)])
    made, truth = profiled(texts), mean_sketch(texts)
    assert made.rows == pytest.approx(12_000, abs=250)
    assert unpack(made.weights) @ truth == pytest.approx(truth @ truth, rel=0.12)


def test_batches_merge_by_their_rows(large):
    small = profiled(documents(1, 1000))
    both, term = merge([large, small]), vocabulary(0)[0]
    share = large.rows / both.rows
    assert both.rows == large.rows + small.rows
    assert both.terms[term] == pytest.approx(share * large.terms[term], rel=0.01)
    expected = share * unpack(large.weights) + (1 - share) * unpack(small.weights)
    assert unpack(both.weights) == pytest.approx(expected, abs=1e-4)
    assert both.noise == pytest.approx(np.hypot(share * large.noise, (1 - share) * small.noise))


def test_a_listing_keeps_its_digest_over_json_and_covers_the_profile(large):
    listed = listing("notes", large)
    assert Listing.model_validate_json(listed.model_dump_json()).digest() == listed.digest()
    assert listing("notes", large.model_copy(update={"noise": 0.5})).digest() != listed.digest()


@pytest.mark.parametrize(
    "fault",
    [
        {"weights": "00"},
        {"weights": "zz" * 8192},
        {"noise": float("nan")},
        {"rows": 0},
        {"terms": {"pump": 1e9}},
        {"terms": {"p" * 41: 0.5}},
        {"terms": {f"t{n}": 0.5 for n in range(129)}},
        {"edges": [("a", "b", 0.5)] * 277},
    ],
)
def test_a_profile_past_its_limits_is_refused(large, fault):
    with pytest.raises(ValidationError):
        Profile.model_validate(large.model_dump() | fault)


def test_a_probe_holds_column_names_and_no_word_or_value():
    texts = documents(0, 30)
    made = sketch(read_table({"note": list(texts), "load": [123.25 + n for n in range(30)]}))
    assert made.model_dump().keys() == {"columns", "weights"}
    assert made.columns == ("note", "load")
    assert unpack(made.weights) == pytest.approx(mean_sketch(texts), abs=1e-4)


def test_a_probe_leaves_out_names_that_may_be_a_row_of_data():
    rows = ["Jane Doe,Sprain", *(f"Ann Lee,{text}" for text in documents(0, 30))]
    made = sketch(read_bytes("\n".join(rows).encode(), "a.csv"))
    assert made.columns == () and made.weights


def test_a_sketch_joins_the_forms_of_a_word_and_ignores_stop_words():
    rows = sketch_rows(["twisted", "the twisting of 3", "twists", "knee"]).toarray()
    assert rows @ rows[0] == pytest.approx([1, 1, 1, 0])
