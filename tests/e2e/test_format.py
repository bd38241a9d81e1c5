"""Every release opens the stores of all before it: tests/fixtures/README.md."""

import ctypes
import json
import tarfile

import pytest

from harness import require
from harness.controller import await_state
from harness.faults import MIB, unique_body
from harness.frozen import FIXTURES, digest, thawed, unpack
from harness.library import Client, Tensor, call
from harness.stored_kinds import kinds_in, kinds_in_source

HASHES = {
    "format-1.tar.xz": "09b38f8f50185b7ec298a2b60cbdefe49b2fd3cb1f348cab1d6b3ccf15b5f348",
}
NEVER_REPLACE = (
    "A fixture stands for the stores that users have, so it is never changed or removed. Restore "
    "it from git, and make the code read it. A new one gets a new file and a line in HASHES."
)
ADD_ONE = (
    "No fixture holds these. Teach tests/e2e/make_fixture.py to write them, and add its output "
    "beside the old fixtures. 'Later formats' in docs/format.md says if the format's number rises."
)


@pytest.fixture(params=HASHES)
def store(request, tmp_path):
    with thawed(FIXTURES / request.param, tmp_path) as thawed_store:
        thawed_store.facts = json.loads((thawed_store.folder / "contents.json").read_text())
        yield thawed_store


@pytest.fixture(scope="module")
def frozen_kinds(tmp_path_factory):
    kinds = set()
    for name in HASHES:
        folder = tmp_path_factory.mktemp("kinds")
        unpack(FIXTURES / name, folder)
        kinds |= kinds_in(sorted(folder.glob("drive*")))
    return kinds


def differences(then, now, place=""):
    """A later release may add members to what it tells, but not drop or change one."""
    if isinstance(then, dict) and isinstance(now, dict):
        pairs = [(name, then[name], now.get(name, "(missing)")) for name in then]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = zip(range(len(then)), then, now, strict=True)
    else:
        return [] if then == now else [f"{place} was {then!r:.300}, and is {now!r:.300}"]
    return [one for name, old, new in pairs for one in differences(old, new, f"{place}/{name}")]


def test_no_fixture_has_changed():
    found = {path.name: digest(path.read_bytes()) for path in FIXTURES.glob("*.tar.xz")}
    assert found == HASHES, NEVER_REPLACE


def test_the_fixtures_hold_every_kind_of_record_that_the_source_names(frozen_kinds):
    assert kinds_in_source() - frozen_kinds == set(), ADD_ONE


def test_it_serves_all_that_it_held_and_takes_new_writes(store, frozen_kinds):
    facts = store.facts
    report = store.run("check")
    assert report["ok"] and {finding["kind"] for finding in report["findings"]} <= {"note"}
    server = store.start()
    assert differences(facts["served"], store.observe()) == []
    assert "policy.safetensors" in json.dumps(await_state(server, {"stripe_bytes": MIB}))

    memory = ctypes.create_string_buffer(MIB)
    tensor = Tensor(ctypes.sizeof(Tensor), 0, ctypes.addressof(memory), MIB)
    with Client(server) as client:
        call("get_tensor", client, "s3://objects/tensor", ctypes.byref(tensor), 0, None)
    assert (digest(memory[: tensor.size]), tensor.label) == (facts["tensor"], b"34x1024")

    requests = [("GET", "/objects/checksum/md5"), ("GET", "/clones/md5"), ("PUT", "/objects/new/a")]
    answers = {
        name: [server.raw(*keys).request(*request).status for request in requests]
        for name, keys in facts["secrets"].items()
    }
    assert answers == {
        "test-only-reader": [200, 403, 403],
        "test-only-writer": [403, 200, 200],
        "test-only-idle": [403, 403, 403],
    }

    objects = store.bucket("objects")
    objects.complete(objects.uploads()["open"], [1, 5])
    assert digest(objects.get("open")) == facts["open upload"]
    objects.delete("striped")
    for name in ("objects", "deduplicated", "compressed", "back", "through", "over-s3", "cache"):
        bucket = store.bucket(name)
        for key, body in {"new/packed": unique_body(1000), "new/file": unique_body(MIB)}.items():
            bucket.put(key, body)
            assert bucket.get(key) == body
    for name in ("deduplicated", "clones"):
        store.bucket(name).command("shrink")
    for name, key in (("objects", "copy"), ("deduplicated", "holder"), ("deduplicated", "queued")):
        then = facts["served"]["buckets"][name]["objects"][key]
        assert differences(then, store.bucket(name).observe_object(key)) == []
    server.stop()
    assert store.run("check")["ok"]
    assert kinds_in(store.drives) - frozen_kinds == set(), ADD_ONE


def test_it_is_exported_and_rebuilt_from_its_data_alone(store):
    assert differences(store.facts["exported"], store.export()) == []
    assert store.rebuild()["ok"]
    assert differences(store.facts["rebuilt from the data"], store.export()) == []


def test_it_is_rebuilt_from_its_backup(store):
    assert store.rebuild("--index", "backup", "--drop-damaged")["ok"]
    assert differences(store.facts["rebuilt from the backup"], store.export()) == []


@pytest.mark.parametrize("name", HASHES)
def test_the_trainer_reads_its_recording(name, tmp_path):
    require(module="numpy")
    from stoker.trainer import recording

    with tarfile.open(FIXTURES / name) as archive:
        lines = archive.extractfile("recording.jsonl").read()
    (tmp_path / "recording.jsonl").write_bytes(lines)
    (read,) = recording.read([tmp_path / "recording.jsonl"])
    ticks = [json.loads(line) for line in lines.splitlines()[1:]]
    assert ticks and (read.drives, read.tick_s) == (2, 0.25)
    assert list(read.readings["free_bytes"]) == [tick["free_bytes"] for tick in ticks]
