"""Makes the store that stands for a format: see tests/fixtures/README.md.

    PYTHONPATH=scripts .tools/python/bin/python tests/e2e/make_fixture.py tests/fixtures/NAME.tar.xz

It needs build/stoker, build/libstoker.so, and ext4 under TMPDIR, where large metadata overflows an
extended attribute. It fails unless the store holds every kind of record.
"""

import base64
import contextlib
import ctypes
import hashlib
import json
import shutil
import sys
import tempfile
import time
import zlib
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from awscrt import checksums

from harness import REPOSITORY, Server, environment, random_bytes, run_stoker, wait_until
from harness.checkpoints import SHARDS, state
from harness.faults import KIB, MIB, PART_MIN, succeeded
from harness.frozen import HERE, Frozen, Named, digest, pack, thawed
from harness.library import Client, Tensor, call
from harness.resp import Wire
from harness.server import ACCESS_KEY, SECRET_KEY
from harness.shrinking import safetensors_file
from harness.stopped import contents, flip, rewrite_row
from harness.stored_kinds import kinds_in, kinds_in_source, read_index
from harness.support import in_background

TABLE_TIER = 11
CENTURIES_DAYS = 300_000
NOISE = random_bytes(8 * KIB)
SETTINGS = """\
# Written as people write them.
[serve]
drives = drive0, drive1
memory = 64 MiB
Disk = "1GiB"
threads = 2   ; a comment
scrub_rate = off
stop-timeout = 1min
resp = 127.0.0.1:0
resp-bucket = cache
controller = policy.safetensors
controller-shadow = on
knob = stripe_bytes=1MiB, pack_bytes=1MiB
knob = compact_below_percent=1
"""
HEADERS = {
    "content-type": "text/csv",
    "content-encoding": "identity",
    "content-disposition": 'attachment; filename="a.csv"',
    "content-language": "de",
    "cache-control": "max-age=60",
    "expires": "Tue, 01 Jan 2030 00:00:00 GMT",
    "x-amz-meta-origin": "fixture",
    "x-amz-tagging": "stage=frozen&a%20b=c%2Bd",
}
LARGE_HEADERS = {
    "x-amz-meta-long": "m" * 1900,
    "x-amz-tagging": urlencode({f"{n}" + "k" * 100: "+" * 200 for n in range(10)}),
}
CHECKSUMS = {
    "crc32": lambda body: zlib.crc32(body).to_bytes(4, "big"),
    "crc32c": lambda body: checksums.crc32c(body).to_bytes(4, "big"),
    "crc64nvme": lambda body: checksums.crc64nvme(body).to_bytes(8, "big"),
    **{
        name: lambda body, name=name: hashlib.new(name, body).digest()
        for name in ("sha1", "sha256", "md5")
    },
}
# What must be there beside the kinds that the source names.
WANTED = {
    *(("pending", kind) for kind in (0, 1, 2)),
    *(("mark", flags) for flags in (0, 1, 2, 3, 6, 7)),
    *(("blob", f"codec {codec} in file kind {kind}") for codec in (0, 1, 128) for kind in (1, 2)),
    *(("plane", mode) for mode in (0, 1, 2)),
    *((name, 1) for name in ("phase", "composite", "extra", "block_checksum")),
    ("block_checksum", 2),
    ("content", "longer than half a page"),
    ("name", "in segments"),
    ("document", "lifecycle"),
    ("file", "index-copy"),
}

written = {}  # the last body by bucket and key, to hold the server's answers against


def text(name, size):
    """Each block differs from all others, and still it packs into a few bytes."""
    blocks = (f"{name} at {at} ".encode().ljust(60_000, b".") for at in range(0, size, 60_000))
    return b"".join(blocks)[:size]


def weights(width, mantissa, size=64 * KIB):
    """Numbers of `width` bytes with `mantissa` bits: one of three exponents, and a random byte."""
    numbers = b""
    for n in range(4 * KIB // width):
        exponent = (10 if mantissa == 10 else 122) + NOISE[-1 - n] % 3
        noise = NOISE[n] if mantissa > 7 else NOISE[n] >> 1 | (NOISE[n] & 1) << 15
        numbers += (exponent << mantissa | noise).to_bytes(width, "little")
    return numbers * (size // len(numbers))


def checksum(kind, body):
    return {f"x-amz-checksum-{kind}": base64.b64encode(CHECKSUMS[kind](body)).decode()}


class Filled(Named):
    def create(self, *settings):
        succeeded(self.call("PUT", ""))
        if settings:
            self.set(*settings)
        return self

    def put(self, key, body, headers=None):
        succeeded(self.call("PUT", quote(key), headers, body))
        written[self.name, key] = body

    def add(self, key, size, headers=None):
        self.put(key, text(f"{self.name}/{key[:40]}", size), headers)

    def copy(self, source, key):
        super().copy(source, key)
        written[self.name, key] = written[self.name, source]

    def upload(self, key, parts, chosen, kind=None, headers=None):
        """A part is its bytes, or a key and the first and last byte to copy from it."""
        headers = (headers or {}) | ({"x-amz-checksum-algorithm": kind.upper()} if kind else {})
        begun = succeeded(self.call("POST", f"{key}?uploads", headers)).xml
        upload, listed, bodies = f"{key}?uploadId={begun.findtext('UploadId')}", "", {}
        for number, part in parts.items():
            if isinstance(part, bytes):
                bodies[number], body, more = part, part, checksum(kind, part) if kind else {}
            else:
                source, first, last = part
                bodies[number], body = written[self.name, source][first : last + 1], b""
                more = {"x-amz-copy-source": f"{self.name}/{source}"}
                more["x-amz-copy-source-range"] = f"bytes={first}-{last}"
            succeeded(self.call("PUT", f"{upload}&partNumber={number}", more, body))
        for number in chosen:
            listed += f"<Part><PartNumber>{number}</PartNumber>"
            listed += f"<ETag>{self.parts(upload)[number][1]}</ETag>"
            for value in checksum(kind, bodies[number]).values() if kind else ():
                listed += f"<Checksum{kind.upper()}>{value}</Checksum{kind.upper()}>"
            listed += "</Part>"
        if chosen:
            body = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>".encode()
            succeeded(self.call("POST", upload, body=body))
        written[self.name, key] = b"".join(bodies[number] for number in chosen or parts)

    def pin(self, folder):
        self.server.run("checkpoint", "pin", f"s3://{self.name}/{folder}")


class Maker(Frozen):
    def __init__(self, folder):
        super().__init__(folder)
        self.facts = {}

    def bucket(self, name):
        return Filled(self.server, name)

    def lay_out(self):
        for name in ("back", "through"):
            (self.folder / "shared" / name).mkdir(parents=True)
        (self.folder / "stoker.ini").write_text(SETTINGS)
        shutil.copy(REPOSITORY / "policies/ppo.safetensors", self.folder / "policy.safetensors")
        spare = self.folder.parent / "retired"
        Server(self.folder.parent, "--disk", "128MiB", drives=[*self.drives, spare]).start().stop()
        self.run("check", "--repair", "--retire-drive", "2")
        for path in [*self.folder.glob("*/index.old-*"), *self.folder.glob("*/strays")]:
            shutil.rmtree(path)
        key = self.drives[0] / "root-key.env"
        key.write_text(
            f"export AWS_ACCESS_KEY_ID={ACCESS_KEY}\nexport AWS_SECRET_ACCESS_KEY={SECRET_KEY}\n"
        )
        key.chmod(0o600)

    def add_objects(self):
        bucket = self.bucket("objects").create("quota=100MiB")
        bucket.add("empty", 0)
        bucket.add("folder/", 0)
        bucket.add("packed", 100_000, HEADERS)
        bucket.add("packed", 70_000, HEADERS)
        bucket.add("large-headers", 10, LARGE_HEADERS)
        bucket.add("conditional", 10, {"if-none-match": "*"})
        bucket.add("füße/ 日本 &<%+", 10)
        bucket.add("striped", 2 * MIB + 77, HEADERS)
        for key in ("damaged-once", "garbage"):
            bucket.add(key, 1000)
        bucket.add("dead-file", MIB)
        for size in (480, 481, 960, 961, 1024):
            bucket.add("long/".ljust(size, "k"), size)
        for kind in CHECKSUMS:
            bucket.put(f"checksum/{kind}", text(kind, 70_000), checksum(kind, text(kind, 70_000)))
        parts = {2: text("first part", PART_MIN), 3: b"left out", 7: b"last part"}
        bucket.upload("parts/composite", parts, [2, 7], "sha256", HEADERS)
        bucket.upload("parts/one", {1: b"only part"}, [1], "crc64nvme")
        copied = {1: ("parts/composite", 3, PART_MIN + 2), 2: ("packed", 5, 66_000)}
        bucket.upload("parts/copied", copied, [1, 2])
        bucket.upload("open", {1: ("parts/composite", 0, PART_MIN - 1), 5: b"the end"}, [])
        bucket.upload("long/".ljust(1000, "u"), {}, [], "crc32", HEADERS)
        self.facts["open upload"] = digest(written["objects", "open"])
        bucket.copy("striped", "copy")
        bucket.add("first-name", 10)
        bucket.rename("first-name", "renamed")
        self.bucket("clones").create("etag=md5").add("md5", MIB + 1)
        self.server.run("clone", "s3://objects/checksum", "s3://clones/checksum")
        self.bucket("empty").create()

        memory = ctypes.create_string_buffer(weights(2, 7, 68 * KIB), 68 * KIB)
        tensor = Tensor(ctypes.sizeof(Tensor), 0, ctypes.addressof(memory), 68 * KIB, 1, b"34x1024")
        with Client(self.server) as client:
            call("put_tensor", client, "s3://objects/tensor", ctypes.byref(tensor), 0, None)
        self.facts["tensor"] = digest(memory.raw)

    def add_rules_and_keys(self):
        both = {"Prefix": "checksum/", "Tags": [{"Key": "a", "Value": "b"}]}
        both |= {"ObjectSizeGreaterThan": 1, "ObjectSizeLessThan": 1000}
        rules = [
            {"Filter": {"Prefix": "pack"}, "Expiration": {"Days": CENTURIES_DAYS}},
            {"Filter": {"And": both}, "Expiration": {"Date": "2999-01-01T00:00:00Z"}},
            {
                "Prefix": "",
                "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": CENTURIES_DAYS},
            },
            {"Filter": {}, "Expiration": {"Days": 1}, "Status": "Disabled"},
            {"Filter": {}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}},
        ]
        rules = [{"ID": f"rule {n}", "Status": "Enabled"} | rule for n, rule in enumerate(rules)]
        self.bucket("objects").s3.put_bucket_lifecycle_configuration(
            Bucket="objects", LifecycleConfiguration={"Rules": rules}
        )
        limits = ("--weight", "3", "--bytes-per-second", "1GB", "--requests-per-second", "5000")
        keys = {
            "test-only-reader": ("--class", "serving", "--allow", "*/checksum/:r"),
            "test-only-writer": ("--allow", "objects/new/:rw", "--allow", "clones:r", *limits),
            "test-only-idle": ("--class", "background"),
        }
        made = {name: self.server.run_json("key", "create", name, *keys[name]) for name in keys}
        self.facts["secrets"] = {n: [k["access_key"], k["secret_key"]] for n, k in made.items()}

    def add_shrunk(self):
        def model(name, count, changed=lambda _: False):
            bodies = (text(f"{name} {n} {changed(n)}", 16 * KIB) for n in range(count))
            return safetensors_file({f"{n}": ("U8", [16 * KIB], b) for n, b in enumerate(bodies)})

        shared = self.bucket("deduplicated").create("dedup=on")
        shared.put("base", model("large", 140))
        shared.put("thinned", model("small", 4))
        shared.upload("parts", {1: model("in a part", 2)}, [1])
        shared.command("shrink")
        shared.put("tuned", model("large", 140, lambda n: n % 2 == 1), HEADERS)
        shared.put("holder", model("small", 4, lambda n: n > 0))
        shared.upload("parts-again", {1: model("in a part", 2)}, [1])
        shared.command("shrink")

        small = self.bucket("compressed").create("compress=on")
        for name, width, mantissa in (("BF16", 2, 7), ("F16", 2, 10), ("F32", 4, 23)):
            body = weights(width, mantissa, MIB)  # a smaller file's header is not read
            small.put(name, safetensors_file({"weight": (name, [len(body) // width], body)}))
        small.put("packed", weights(2, 7))
        small.put("odd-phase", b"x" + weights(4, 23))
        small.put("raw-frame", weights(2, 7) + NOISE[:1000])
        small.put("zeros", bytes(100_000))
        small.put("incompressible", NOISE * 3)
        small.put("incompressible-file", NOISE * 128)
        small.command("shrink")

    def add_checkpoints(self):
        runs = self.bucket("runs").create("keep-checkpoints=5", "checkpoint-quiet=200ms")
        for step in (10, 9):
            runs.save(f"dcp/{step}", step)
        runs.put("dcp/9/notes", b"an extra")
        runs.pin("dcp/10")
        runs.save("replaced/last", 1)
        runs.pin("replaced/last")
        runs.save("replaced/last", 2)
        runs.save("overwritten/last", 1)
        runs.write("overwritten/last", state(2), SHARDS[:1])
        runs.save("torn/1", 1)
        runs.delete(f"torn/1/{SHARDS[0]}")
        runs.write("stalled/1", state(1), [".metadata", SHARDS[0], ".metadata"])
        runs.write("ranks/1", state(1), SHARDS[:2])
        for rank in (0, 1):
            runs.commit("ranks/1", f"__{rank}.metadata", b"of a rank")
        runs.write("orbax/1", {"_CHECKPOINT_METADATA": b"{}", "commit_success.txt": b""})
        found = self.bucket("found").create()
        found.write("run/1", {"weights": b"1", "DONE": b""})
        found.set("keep-checkpoints=all", "checkpoint-marker=DONE")
        unfinished = self.bucket("found-unfinished").create()
        unfinished.write("run/1", state(1), [".metadata", SHARDS[0]])
        unfinished.set("keep-checkpoints=all")
        wait_until(lambda: runs.listed("orbax") and runs.listed("ranks") and found.listed())

    def add_backed(self):
        back = self.bucket("back").create(f"backing={HERE}/shared/back", "revalidate=never")
        (self.folder / "shared/back/foreign").write_bytes(b"from another program")
        back.add("stamped", 1000, HEADERS | checksum("sha1", text("back/stamped", 1000)))
        back.add("sidecar", 1000, LARGE_HEADERS)
        for key in ("folder/", "fetched", "pinned", "pinned-dirty", "deleted", "dirty"):
            back.add(key, 0 if key.endswith("/") else 1000)
        for key in ("partial", "dropped"):
            back.add(key, 2 * MIB + 1000)
        back.make_cold()
        back.prefetch("pinned", "--pin")
        back.prefetch("fetched")
        back.add("clean", 1000, HEADERS)
        back.add("clean-pinned", 1000)
        back.flush()
        back.prefetch("clean-pinned", "--pin")
        back.get_range("partial", MIB, 1000)
        back.get_range("dropped", 2 * MIB, 1000)
        assert list(self.folder.glob("shared/back/.stoker/meta/*/*")), "no sidecar: use ext4"
        folder = f"backing={HERE}/shared/through"
        self.bucket("through").create(folder, "write=through", "revalidate=1h").add("object", 1000)
        self.bucket("read-only").create(folder, "write=off")

    def add_over_s3_and_crash(self):
        """Leaves the drain in the middle of everything that it notes."""
        Filled(self.far, "far").create()
        bucket = self.bucket("over-s3").create(
            *("backing=s3://far/prefix", f"endpoint={self.proxy.endpoint}", "region=test"),
            *(f"access-key={ACCESS_KEY}", f"secret-key={SECRET_KEY}", "ca-bundle=/dev/null"),
            *("keep-checkpoints=1", "checkpoint-grace=0s"),
        )
        bucket.add("stamped", 1000, HEADERS | {"x-amz-meta-stoker": "the client's own"})
        bucket.save("copying/last", 1)
        bucket.make_cold()
        bucket.save("drained/last", 1)
        bucket.save("pruning/1", 1)
        bucket.flush()

        def cut(pattern):
            gate = self.proxy.hold(pattern)
            gate.cut_all()
            return gate

        gate = cut(r"DELETE /far/prefix/pruning/1/")
        bucket.save("pruning/2", 2)
        gate.wait()
        bucket.set("checkpoint-grace=1h")
        cut(r"PUT /far/prefix/cleared/1/__")
        bucket.save("cleared/1", 1)
        wait_until(lambda: ("pending", 2) in kinds_in(self.drives), "a marker to be cleared")
        self.server.run("backup", self.folder / "backup")

        gate = self.proxy.hold(r"PUT /far/prefix/unfinished\?")
        source = {"x-amz-copy-source": "objects/parts/composite"}
        upload = bucket.begin_upload("unfinished")
        for number in range(1, 5):
            succeeded(bucket.call("PUT", f"{upload}&partNumber={number}", source))
        bucket.complete(upload, range(1, 5))
        gate.wait()
        gate = self.proxy.hold(r"GET /far/prefix/copying/last/__")
        in_background(bucket.try_put, f"copying/last/{SHARDS[0]}", b"never acknowledged")
        gate.wait()
        self.server.kill()
        self.proxy.refuse()
        self.far.stop()

    def add_in_an_outage(self):
        back, over_s3 = self.bucket("back"), self.bucket("over-s3")
        back.add("dirty", 2000, HEADERS)
        back.add("pinned-dirty", 2000)
        back.delete("deleted")
        over_s3.delete("unfinished")
        over_s3.write("drained/last", state(2), SHARDS[:1])
        over_s3.save("unseen/1", 1)

        cache = self.bucket("cache").create("cache=16MiB")
        cache.add("value", 1000, HEADERS | checksum("crc32c", text("cache/value", 1000)))
        cache.add("pieces", MIB + 70_000)
        cache.add("empty", 0)
        cache.upload("parts", {1: b"only part"}, [1], "sha256")
        port = int(self.server.announcement["resp"].rpartition(":")[2])
        with contextlib.closing(Wire(port, ACCESS_KEY, SECRET_KEY)) as wire:
            assert wire.call("SET", "timed", "value", "EX", CENTURIES_DAYS * 86400) == b"+OK\r\n"
        # A ttl is at most ten years, so no value may depend on one.
        self.bucket("cache-with-ttl").create("cache=1MiB", "ttl=2h")

        place = self.find("damaged-once")
        flip(*place)
        assert self.bucket("objects").status_of("GET", "damaged-once") == 500
        assert self.server.run_json("status")["damaged"]
        flip(*place)
        self.server.stop()

    def find(self, key):
        for path in [*self.folder.glob("*/blobs/*/*"), *self.folder.glob("*/packs/*")]:
            if (at := contents(path).find(written["objects", key][:64])) >= 0:
                return path, at
        raise AssertionError(f"{key} is not on the drives")

    def stop_with_work_undone(self):
        """In the pause between two rounds of reclaiming, and before the first of shrinking."""
        dead, _ = self.find("dead-file")
        aside = dead.rename(self.folder / "aside")
        dead.mkdir()  # so that it cannot be unlinked
        raw = self.start().raw()
        objects, shared = self.bucket("objects"), self.bucket("deduplicated")
        objects.delete("dead-file")
        shared.delete("thinned")
        time.sleep(0.4)
        objects.delete("nothing")
        time.sleep(0.02)
        shared.add("queued", 20_000)
        succeeded(raw.request("PATCH", "/_stoker/buckets/clones", body=b'{"compress": "on"}'))
        succeeded(raw.request("POST", "/_stoker/evict/back", body=b'{"prefix": "dropped"}'))
        objects.delete("garbage")
        self.server.stop()
        dead.rmdir()
        aside.rename(dead)

    def undo_end_of_rework(self):
        """As if a crash had come before the last commit of `bucket set backing=`."""
        index = self.drives[0] / "index/data.mdb"
        tables = read_index(index)
        key = b"B" + tables["buckets"][b"read-only"][1:9]
        old = tables["tier"][key]
        rewrite_row(index, TABLE_TIER, key, old, old[:9] + b"\3" + old[10:])

    def make(self):
        self.lay_out()
        self.start("--scrub-rate", "1GiB")
        self.mount()
        self.add_objects()
        self.add_rules_and_keys()
        self.add_shrunk()
        self.add_checkpoints()
        self.add_backed()
        self.server.run("controller", "record", self.folder / "recording.jsonl", "--duration", "1s")
        wait_until(lambda: self.server.run_json("status")["last_scrub"], "a scrub")
        self.add_over_s3_and_crash()
        self.start()
        self.add_in_an_outage()
        before = shutil.copytree(self.folder, self.folder.parent / "before")
        for _ in range(10):
            self.stop_with_work_undone()
            if not (missing := (WANTED | kinds_in_source()) - kinds_in(self.drives)):
                break
            for drive in self.drives:
                shutil.rmtree(drive)
                shutil.copytree(before / drive.name, drive)
        assert not missing, f"the store lacks {sorted(missing, key=str)}"
        self.undo_end_of_rework()
        (self.folder / "unmounted").rename(self.folder / "shared")
        for path in self.folder.glob("*/index/lock.mdb"):
            path.unlink()


def observe(archive, scratch):
    """What this release makes of the store, each time on a new copy."""
    with thawed(archive, scratch / "served") as store:
        seen = {"exported": store.export()}
        store.start()
        seen["served"] = store.observe()
    for name, flags in (("data", ()), ("backup", ("--index", "backup", "--drop-damaged"))):
        with thawed(archive, scratch / name) as store:
            store.rebuild(*flags)
            # What was deleted may come back too, but a later release need not bring it.
            seen[f"rebuilt from the {name}"] = {
                key: line
                for key, line in store.export().items()
                if line["path"] and line["path"] == seen["exported"].get(key, {}).get("path")
            }
    for name, bucket in seen["served"]["buckets"].items():
        for key, one in bucket["objects"].items():
            if (name, key) in written:
                assert one["sha256"] == digest(written[name, key]), (name, key)
    return seen


def main(archive):
    assert not archive.exists(), f"{archive} exists, and a fixture is never replaced"
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        scratch = Path(name)
        environment.isolate(patch, scratch)
        folder, draft = scratch / "store", scratch / "draft.tar.xz"
        with contextlib.closing(Maker(folder)) as maker:
            maker.make()
        pack(folder, draft)
        facts = maker.facts | observe(draft, scratch)
        facts["made by"] = run_stoker("--version").stdout.strip()
        (folder / "contents.json").write_text(json.dumps(facts, indent=1, sort_keys=True))
        pack(folder, archive)
    print(f"{archive}: {archive.stat().st_size} bytes, SHA-256 {digest(archive.read_bytes())}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
