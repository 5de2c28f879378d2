"""Made-up texts on made-up subjects, and listings of them, for the tests of retrieval."""

import numpy as np

from assay.simulation import release_alone
from assay_core.base.frozen import sha256
from assay_core.data.manifest import Column, Manifest
from assay_core.features.profiles import Listing, Profile, probe, profile
from assay_core.features.sketches import BUCKETS, pack, sketch_rows
from assay_core.privacy.accounting import cost_of

NOTES = Manifest(name="notes", columns=(Column(name="note", type="text"),))


def vocabulary(subject, size=40):
    letters = np.random.default_rng([1, subject]).choice(list("bcfhklmnprtvw"), (size, 6))
    return ["".join(word) for word in letters]


def documents(subject, count, seed=0, words=None):
    """Half of each document is on its subject, and half is what every subject says."""
    rng = np.random.default_rng([2, subject, seed])
    halves = []
    for known in (words or vocabulary(subject), vocabulary(10**6)):
        odds = 1 / np.arange(1, len(known) + 1)
        halves.append(rng.choice(known, (count, 6), p=odds / odds.sum()))
    return np.array([" ".join(row) for row in np.hstack(halves)], object)


def profiled(texts):
    """Through the real privacy filter."""
    return release_alone(profile(NOTES, cost_of(1.0)), {"note": np.array(texts, object)})


def simulated(mean, rows, rng):
    """A mean sketch plus the privacy filter's noise, for tests that need very many profiles."""
    noise = 4.7 / rows
    return Profile(rows=rows, weights=pack(mean + rng.normal(0, noise, BUCKETS)), noise=noise)


def mean_sketch(texts):
    return sketch_rows(texts).mean(axis=0)


def like(texts):
    return probe(NOTES, {"note": np.array(texts, object)})


def id_of(name):
    return sha256(name.encode())


def listing(name, made=None, version=1, **declared):
    manifest = Manifest(**{"name": name, "columns": NOTES.columns, **declared})
    return Listing(dataset=id_of(name), version=version, manifest=manifest, profile=made)
