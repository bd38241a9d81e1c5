"""A client that makes random changes to a bucket of its own, and knows what it must then hold.

Its state maps ("object", KEY) to a body, ("upload", KEY) to True and ("part", KEY, NUMBER) to a
body. It has one operation under way at a time, so after a power cut the bucket must be in exactly
one of two states: with all that was acknowledged, or with that operation as well.
"""

import random
from collections import Counter

from .faults import KIB, MIB, PACKED_MAX, PART_MIN, Bucket, unique_body

KEYS = [f"key{number}" for number in range(12)]
UPLOADS_MAX = 2
# Share and bounds: staged in a batch, written in place, a file of its own, striped over drives.
OBJECT_SIZES = [
    (2, 0, 1),
    (45, 1, 32 * KIB),
    (30, 32 * KIB, 256 * KIB),
    (3, PACKED_MAX - 2, PACKED_MAX + 2),
    (18, PACKED_MAX, 2 * MIB),
    (2, 8 * MIB, 9 * MIB),
]


def changed(state, changes):
    return {name: value for name, value in (state | changes).items() if value is not None}


def describe(value):
    return f"{len(value)} bytes, {value[:15]!r}" if isinstance(value, bytes) else str(value)


class Writer:
    def __init__(self, host, seed):
        self.host = host
        self.bucket = Bucket(host.server)
        self.random = random.Random(seed)
        self.state = {}
        self.in_doubt = {}  # the changes of the operation that has no answer yet
        self.uploads = {}
        self.tally = Counter()

    def names(self, kind):
        return sorted(name[1] for name in self.state if name[0] == kind)

    def parts_of(self, key):
        return {name: body for name, body in self.state.items() if name[:2] == ("part", key)}

    def perform(self, changes, call, *arguments):
        self.in_doubt = changes
        result = call(*arguments)
        if self.host.powered:
            self.state, self.in_doubt = changed(self.state, changes), {}
            self.tally["acknowledged"] += 1
        return result

    def put(self):
        _, least, most = self.random.choices(OBJECT_SIZES, [row[0] for row in OBJECT_SIZES])[0]
        key, body = self.random.choice(KEYS), unique_body(self.random.randrange(least, most))
        self.perform({("object", key): body}, self.bucket.put, key, body)

    def delete(self):
        key = self.random.choice(self.names("object"))
        self.perform({("object", key): None}, self.bucket.delete, key)

    def source_and_target(self):
        source = self.random.choice(self.names("object"))
        return source, self.random.choice([key for key in KEYS if key != source])

    def copy(self):
        source, key = self.source_and_target()
        self.perform({("object", key): self.state["object", source]}, self.bucket.copy, source, key)

    def rename(self):
        source, key = self.source_and_target()
        changes = {("object", key): self.state["object", source], ("object", source): None}
        self.perform(changes, self.bucket.rename, source, key)

    def begin_upload(self):
        key = self.random.choice([key for key in KEYS if ("upload", key) not in self.state])
        self.uploads[key] = self.perform({("upload", key): True}, self.bucket.begin_upload, key)

    def put_part(self):
        key, number = self.random.choice(self.names("upload")), self.random.choice([1, 2, 2])
        size = self.random.randrange(1, 64 * KIB) + (PART_MIN if number == 1 else 0)
        # A listing tells one part from another only by its size.
        size += size == len(self.state.get(("part", key, number), b""))
        body = unique_body(size)
        changes = {("part", key, number): body}
        self.perform(changes, self.bucket.put_part, self.uploads[key], number, body)

    def end_of_upload(self, key):
        return dict.fromkeys([("upload", key), *self.parts_of(key)])

    def complete(self):
        key = self.random.choice(self.names("part"))
        parts = dict(sorted(self.parts_of(key).items()))
        changes = self.end_of_upload(key) | {("object", key): b"".join(parts.values())}
        self.perform(changes, self.bucket.complete, self.uploads[key], [name[2] for name in parts])

    def abort(self):
        key = self.random.choice(self.names("upload"))
        self.perform(self.end_of_upload(key), self.bucket.delete, self.uploads[key])

    def step(self):
        objects, uploads, parts = map(self.names, ("object", "upload", "part"))
        shares = {
            self.put: 50,
            self.delete: 12 * bool(objects),
            self.copy: 8 * bool(objects),
            self.rename: 4 * bool(objects),
            self.begin_upload: 6 * (len(uploads) < UPLOADS_MAX),
            self.put_part: 12 * bool(uploads),
            self.complete: 6 * bool(parts),
            self.abort: 1 * bool(uploads),
        }
        self.random.choices(list(shares), list(shares.values()))[0]()

    def run_until_cut(self):
        try:
            while self.host.powered:
                self.step()
        except (OSError, AssertionError):
            if self.host.powered:
                raise

    def observe(self):
        """The bucket's state, with sizes for the parts: their bytes show on completion."""
        found = {}
        for key, size in self.bucket.sizes().items():
            found["object", key] = self.bucket.get(key)
            assert size == len(found["object", key]), f"{key} is listed with another size"
            self.tally["objects read"] += 1
        self.uploads = self.bucket.uploads()
        for key, upload in self.uploads.items():
            found["upload", key] = True
            for number, (size, _) in self.bucket.parts(upload).items():
                found["part", key, number] = size
        return found

    def check(self):
        found = self.observe()
        reports = []
        for outcome, changes in (("absent", {}), ("whole", self.in_doubt)):
            state = changed(self.state, changes)
            wanted = {name: len(v) if name[0] == "part" else v for name, v in state.items()}
            if found == wanted:
                self.tally[outcome] += bool(self.in_doubt)
                self.state, self.in_doubt = state, {}
                return
            reports.append(f"if the operation under way is {outcome}:")
            reports += [
                f"  {name}: wanted {describe(wanted.get(name))}, found {describe(found.get(name))}"
                for name in sorted(wanted.keys() | found.keys())
                if wanted.get(name) != found.get(name)
            ]
        raise AssertionError("\n".join(["the bucket is not as acknowledged", *reports]))

    def remove_everything(self):
        while self.names("object"):
            self.delete()
        while self.names("upload"):
            self.abort()
