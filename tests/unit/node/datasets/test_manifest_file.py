import pytest

from assay_core.base.errors import InputError
from assay_core.data.drafting import draft
from assay_core.data.manifest import Column, Manifest
from assay_core.data.reading import read_table
from assay_node.datasets.manifest_file import load_manifest, manifest_text, save_manifest


def test_a_manifest_survives_its_file(tmp_path):
    columns = (
        Column(name='T "in"\n[K]', type="number", unit="K", range=(250, 350), missing=("-999",)),
        Column(name="机器", type="category", role="id", aliases=("Machine",), categories=("a",)),
        Column(name="window", type="array", shape=(2, 8)),
    )
    manifest = Manifest(name="a", site=(52.5, 13.4), privacy_unit="机器", columns=columns)
    save_manifest(manifest, tmp_path / "a.toml")
    assert load_manifest(tmp_path / "a.toml") == manifest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('role = "feature"', 'rol = "private"', "rol"),
        ("format = 1", 'format = 1\nprivacy_unit = "machine"', "privacy_unit"),
        ("format = 1", "format = 2", "format 2"),
        ("format = 1", "format =", "not TOML"),
    ],
)
def test_a_wrong_manifest_is_refused(tmp_path, old, new, message):
    text = manifest_text(draft(read_table({"x": [0.5]}), "a"))
    (tmp_path / "a.toml").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_manifest(tmp_path / "a.toml")
