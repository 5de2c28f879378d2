"""Which columns a policy's `targets` allow."""

import pytest

from assay_core.base.errors import RefusedError
from assay_core.data.manifest import Column, Manifest
from assay_node.consent.policy import Policy

MANIFEST = Manifest(
    name="plant",
    columns=(
        Column(name="kwh", type="number", aliases=("power",)),
        Column(name="Load [kW]", type="number"),
        Column(name="Load [MW]", type="number"),
        Column(name="Tool wear", type="number"),
    ),
)


def allowed(*targets):
    policy = Policy(requesters=("*",), purposes=("*",), targets=targets)
    for column in MANIFEST.columns:
        try:
            policy.check("buyer", "", MANIFEST, column.name, 1.0)
        except RefusedError as error:
            assert error.code == "target_refused"
        else:
            yield column.name


@pytest.mark.parametrize(
    ("entry", "columns"),
    [
        ("power", ["kwh"]),
        ("KWH", ["kwh"]),
        ("tool_wear", ["Tool wear"]),
        ("load [kW]", ["Load [kW]"]),
        ("Load", []),
        ("torque", []),
    ],
)
def test_an_entry_allows_the_one_column_that_it_names(entry, columns):
    assert list(allowed(entry)) == columns
