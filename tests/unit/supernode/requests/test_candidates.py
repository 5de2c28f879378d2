import numpy as np

from assay.simulation import release_alone
from assay_core.data.manifest import Column, Manifest
from assay_core.features.profiles import Listing, profile
from assay_core.privacy.accounting import cost_of
from assay_supernode.requests.candidates import off_subject
from assay_supernode.retrieval.catalogue import Catalogue

NOTE, LOAD = Column(name="note", type="text"), Column(name="load", type="number")


def passed_over(about, *listings):
    catalogue = Catalogue()
    for listing in listings:
        catalogue.put(listing, "owner")
    found = off_subject(catalogue, about, {listing.dataset: listing for listing in listings})
    return [int(dataset, 16) for dataset in found]


def table(number, title=""):
    manifest = Manifest(name=f"d{number}", title=title, columns=(LOAD,))
    return Listing(dataset=f"{number:064x}", version=1, manifest=manifest)


def texts(number, words):
    manifest = Manifest(name=f"d{number}", columns=(NOTE,))
    draws = np.random.default_rng(number).choice(words.split(), (2_000, 4))
    rows = {"note": np.array([" ".join(row) for row in draws], object)}
    made = release_alone(profile(manifest, cost_of(1.0)), rows)
    return Listing(dataset=f"{number:064x}", version=1, manifest=manifest, profile=made)


def test_a_table_of_another_subject_is_passed_over_and_a_blank_one_is_not():
    tables = table(1, "Gas turbine"), table(2, "Water pump"), table(3)
    assert passed_over("gas turbines", *tables) == [2]
    assert passed_over("", *tables) == passed_over("glaciers", *tables) == []


def test_texts_that_resemble_the_best_match_stay_without_its_word():
    injuries = "knee ankle ladder slipped wrench finger shoulder"
    market = "shares dividend profit merger quarter revenue"
    listings = texts(1, f"{injuries} conveyor"), texts(2, injuries), texts(3, market)
    assert passed_over("conveyor", *listings) == [3]
