"""Which columns a request without a target watches."""

from assay_core.data.manifest import Column, Manifest
from assay_supernode.requests.selection import select


def test_the_columns_that_name_a_machine_or_order_its_rows_are_no_sensors():
    columns = [Column(name=name, type="number") for name in ("engine", "cycle", "heat", "flow")]
    columns.append(Column(name="date", type="time", role="time"))
    fleet = Manifest(name="fleet", series="engine", order="cycle", columns=columns)
    other = Manifest(name="other", columns=[Column(name="price", type="number")])
    found = select({"fleet": fleet, "other": other}, None)
    assert [column.name for column in found.columns] == ["heat", "flow"]
    assert (found.fitting, list(found.unused)) == (("fleet",), ["cycle", "date", "engine"])
