import pytest

from assay.chain import journal as module
from assay.chain.journal import Journal, JournalEntry
from tests.unit.core.chain.consortium import refused

ENTRIES = [JournalEntry(number=n, time=n, hash="0xab", transaction="0xcd") for n in (1, 2, 3)]


@pytest.fixture
def path(tmp_path):
    journal = Journal(tmp_path / "journal")
    for entry in ENTRIES:
        journal.append(entry)
    return journal.path


def test_a_write_torn_at_any_byte_is_named_and_dropped(path, caplog):
    whole = path.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 2, len(whole) - 1):
        path.write_bytes(whole[:end])
        caplog.clear()
        journal = Journal(path)
        assert list(journal.entries()) == ENTRIES[:2]
        assert "torn write" in caplog.text
        journal.append(ENTRIES[2])
        assert path.read_bytes() == whole


def test_an_entry_that_lacks_only_its_newline_is_kept(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    assert list(Journal(path).entries()) == ENTRIES
    assert path.read_bytes() == whole


def test_any_changed_byte_is_refused_and_left_as_found(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        damaged = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        path.write_bytes(damaged)
        with refused("journal_damaged"):
            list(Journal(path).entries())
        assert path.read_bytes() == damaged


def test_a_missing_line_is_refused(path):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:2] + lines[3:]))
    with refused("journal_damaged", "Line 3"):
        list(Journal(path).entries())


def test_another_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(module, "FORMAT", 1 + module.FORMAT)
    with refused("unknown_format"):
        Journal(path)
