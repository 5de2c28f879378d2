"""Which columns a policy allows, and what it tells the owner."""

import pytest

from assay_core.base.errors import RefusedError
from assay_core.data.manifest import Column, Manifest
from assay_core.privacy.task import BaseTask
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
            policy.check("buyer", "", MANIFEST, BaseTask(target=column))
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


def test_features_limits_the_inputs_and_not_the_target():
    policy = Policy(requesters=("*",), purposes=("*",), targets=("*",), features=("power",))
    kwh, *_, wear = MANIFEST.columns
    policy.check("buyer", "", MANIFEST, BaseTask(target=wear, features=(kwh,)))
    spelt_otherwise = Column(name="tool_wear", type="number")
    with pytest.raises(RefusedError, match="'tool_wear' as an input"):
        policy.check("buyer", "", MANIFEST, BaseTask(target=kwh, features=(spelt_otherwise,)))
