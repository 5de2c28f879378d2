"""Faults of disks and homes. Each is noticed and named, and nothing is lost."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from assay.testbed.processes import alive
from assay_core.base.frozen import sha256
from assay_core.protocol.wire import pack
from assay_supernode.storage.store import Store
from benchmarks.chaos_cluster import until

FIRST, ONE = "supernode-1", "plant-1"


@contextmanager
def on_a_small_disk(scene, name):
    """Yields a function that fills the disk, and one that frees it."""
    folder, aside = scene.folder(name), scene.home / "aside"
    scene.kill(name)
    shutil.copytree(folder, aside)
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "none", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        shutil.rmtree(aside)
        pytest.skip("Mounting a small disk needs root.")

    def fill():
        with suppress(OSError), (folder / "ballast").open("wb", buffering=0) as ballast:
            while ballast.write(bytes(4096)):
                pass

    with ExitStack() as back:
        back.callback(shutil.rmtree, aside)
        back.callback(shutil.copytree, aside, folder, dirs_exist_ok=True)
        back.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        back.callback(shutil.copytree, folder, aside, dirs_exist_ok=True)
        back.callback(scene.kill, name)
        shutil.copytree(aside, folder, dirs_exist_ok=True)
        scene.heal()
        yield fill, (folder / "ballast").unlink


def test_a_supernode_with_a_full_disk_says_so_and_goes_on_when_there_is_room(scene):
    with on_a_small_disk(scene, FIRST) as (fill, free):
        with scene.held() as request:
            fill()
        until(lambda: scene.result(request)["waiting_for"] == [f"{FIRST} (its disk is full)"])
        refused = scene.call("POST", "/v1/requests", json={"target": "power"})
        assert (refused.status_code, refused.json()["code"]) == (507, "write_failed")
        free()
        assert scene.ended(request)["state"] == "done"


def test_a_provider_with_a_full_disk_releases_nothing_that_it_cannot_record(scene):
    with on_a_small_disk(scene, ONE) as (fill, free):
        with scene.held() as request:
            fill()
        until(lambda: f"{ONE} (write_failed)" in scene.result(request)["waiting_for"])
        sent = (scene.home / f"{ONE}.tap").read_text().count(request["job"])
        assert sent == len(scene.ledger(ONE).releases(request["job"]))
        free()
        assert {provider["rounds"] for provider in scene.ended(request)["providers"]} == {3}


def test_a_torn_journal_tail_is_dropped_in_mid_job(scene):
    with scene.held() as request:
        scene.kill("chain")
        with (scene.folder("chain") / "journal").open("ab") as journal:
            journal.write(b'0badc0de {"number": 9')
    scene.heal()
    assert scene.ended(request)["state"] == "done"
    assert "torn write" in scene.log("chain")


def test_a_corrupt_model_and_transcript_are_replaced(scene):
    result = scene.ask(wait=100, epsilon=scene.fresh())
    digest, number = result["model"]["sha256"], result["block"]["number"]
    transcript = scene.call("GET", f"/v1/blocks/{number}/transcript").content
    until(lambda: all((scene.folder(n) / "models" / digest).exists() for n in scene.supernodes))
    for name in scene.supernodes:
        (scene.folder(name) / "models" / digest).write_bytes(b"rot")
    with closing(sqlite3.connect(scene.folder(FIRST) / "store.sqlite", timeout=30)) as db, db:
        db.execute("UPDATE entries SET entry = x'00' WHERE job = ? AND number = 1", [result["job"]])
    for name in scene.supernodes:
        assert sha256(scene.call("GET", f"/v1/models/{digest}", name).content) == digest
    assert scene.call("GET", f"/v1/blocks/{number}/transcript").content == transcript
    assert "model_damaged" in scene.log(FIRST)
    assert "transcript_damaged" in scene.log(FIRST)


def test_a_transcript_that_is_not_its_blocks_is_neither_kept_nor_served(scene):
    result = scene.ask(wait=100, epsilon=scene.fresh())
    path = f"/v1/blocks/{result['block']['number']}/transcript"
    stores = [Store(scene.folder(name)) for name in scene.supernodes]
    until(lambda: all(store.root(result["job"]) for store in stores))
    true, root = stores[0].transcript(result["job"]), stores[0].root(result["job"])
    for store in stores:
        store.put_transcript(true.model_copy(update={"entries": true.entries[::-1]}), root)
    scene.restart(*scene.providers)
    assert scene.call("GET", path).json()["code"] == "no_transcript"
    stores[1].put_transcript(true, root)
    assert scene.call("GET", path).content == pack(true, defaults=False)


@pytest.mark.parametrize("name", ["chain", FIRST, ONE])
def test_a_second_process_on_a_home_is_refused(scene, name):
    second = scene.launch(name)
    until(lambda: not alive(second))
    assert "Error (home_in_use)" in scene.log(name)
    assert scene.alive(name)


def test_a_rewound_chain_is_repaired_and_gives_no_budget_back(new_scene):
    with new_scene() as scene:
        journal = scene.folder("chain") / "journal"
        early = journal.read_bytes()
        first = scene.ask(wait=100)
        scene.kill("chain")
        whole = journal.read_bytes()
        journal.write_bytes(early)
        (scene.folder("chain") / "height").unlink()
        scene.heal()
        until(lambda: journal.read_bytes().startswith(whole))
        second = scene.ask(wait=100, epsilon=scene.fresh())
        assert (first["block"]["number"], second["block"]["number"]) == (1, 2)
        scene.check()

        # Where every copy is gone too, the providers' ledgers still hold what was spent.
        spent = {d.id: d.budgets for d in scene.chain.history().datasets.values()}
        scene.kill(*scene.names)
        journal.write_bytes(early)
        for path in [journal.with_name("height"), *scene.home.rglob("blocks-*.sqlite*")]:
            path.unlink()
        scene.heal()
        chain = scene.network.chain()
        until(lambda: {d.id: d.budgets for d in chain.history().datasets.values()} == spent)
        assert scene.ask(wait=100)["state"] == "done"
