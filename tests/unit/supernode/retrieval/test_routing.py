import numpy as np
import pytest

from assay_supernode.retrieval import search_index
from assay_supernode.retrieval.catalogue import Catalogue
from assay_supernode.retrieval.descriptions import Description
from assay_supernode.retrieval.queries import Query
from assay_supernode.retrieval.search_index import SearchIndex
from tests.corpus import documents, id_of, like, listing, mean_sketch, simulated

SUBJECTS, SIZE = 24, 1200


@pytest.fixture(scope="module")
def listings():
    """Noisy mixtures of two subjects, each named after the one that it has more of."""
    rng = np.random.default_rng(0)
    means = np.array([mean_sketch(documents(subject, 300)) for subject in range(SUBJECTS)])
    made = []
    for number in range(SIZE):
        share, rows = rng.uniform(0.55, 1), int(rng.integers(200, 3000))
        mean = share * means[number % SUBJECTS] + (1 - share) * rng.choice(means)
        made.append(listing(f"{number % SUBJECTS}x{number}", simulated(mean, rows, rng)))
    return made


def index_of(listings):
    return SearchIndex([Description(listed, "owner") for listed in listings])


@pytest.fixture(scope="module")
def built(listings):
    return index_of(listings)


def compare(built):
    """The share of the scan's top ten that the walk finds, and the share of entries it visits."""
    found = visited = 0
    for subject in range(SUBJECTS):
        query = Query(built.index, "", like(documents(subject, 20, seed=1)), None)
        walk, scan = built.walk(query, 10), built.scan(query, 10)
        found += len(dict(walk.ranked).keys() & dict(scan.ranked).keys())
        visited += walk.visited
    return found / (10 * SUBJECTS), visited / SUBJECTS / len(built.slots)


def test_the_walk_finds_what_the_scan_finds_and_visits_few(built):
    recall, visited = compare(built)
    assert recall >= 0.95
    assert visited <= 0.15


def test_similar_data_has_near_ids(built):
    ids, subjects = built.routing.ids[:SIZE], np.arange(SIZE) % SUBJECTS
    prefix = built.routing.bits - np.frexp(ids[:, None] ^ ids)[1]
    same = subjects[:, None] == subjects
    assert prefix[same].mean() > prefix[~same].mean() + 2


def test_added_entries_are_linked_by_their_ids_and_walked_to(listings):
    built = index_of(listings[:1000])
    routing = built.routing
    added = [Description(listed, "owner") for listed in listings[1000:]]
    built.change({description.listing.dataset for description in added}, added)
    holders, buckets, _ = linked = np.nonzero(routing.nearness)
    differing = routing.ids[holders] ^ routing.ids[routing.links[linked]]
    assert (routing.bits - np.frexp(differing)[1] == buckets).all()
    assert compare(built)[0] >= 0.95


def test_a_table_prefers_the_nearer_of_equal_entries(listings):
    sites = [(50, 10), (30, 120)] * 8
    routing = index_of(
        [listing(f"p{n}", listings[0].profile, site=site) for n, site in enumerate(sites[:14])]
    ).routing
    assert (routing.links[0, 0, :6] % 2 == 0).all()
    assert routing.nearness[0, 0, 5] > routing.nearness[0, 0, 6] > 0


def test_a_large_catalogue_takes_changes_in_without_being_drawn_anew(listings, monkeypatch):
    catalogue = Catalogue()
    for listed in listings:
        catalogue.put(listed, "owner")
    probe = like(documents(3, 20, seed=1))
    hits = catalogue.search(like=probe)
    assert all(hit.name.startswith("3x") for hit in hits)

    for name in ("Index", "Communities", "Routing"):
        monkeypatch.setattr(search_index, name, None)
    monkeypatch.setattr(SearchIndex, "scan", None)
    catalogue.remove(hits[0].dataset)
    after = [hit.dataset for hit in catalogue.search(like=probe)]
    assert after[:9] == [hit.dataset for hit in hits[1:]]

    # No community knows this subject, so no link would lead to it.
    novel = simulated(mean_sketch(documents(99, 300)), 1000, np.random.default_rng(0))
    catalogue.put(listing("novel", novel), "owner")
    assert catalogue.search(like=like(documents(99, 20, 1)))[0].dataset == id_of("novel")
