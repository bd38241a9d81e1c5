"""A bucket with a backing store, on one node."""

import functools
import json

from .faults import MIB, Bucket, succeeded, unique_body
from .metrics import counter
from .server import run_stoker
from .support import in_background, wait_until


def multipart_body():
    """Large enough to go to an S3 store in two parts."""
    return unique_body(18 * MIB)


class Tiered(Bucket):
    def __init__(self, server, backing=None, *settings):
        super().__init__(server)
        self.backing = backing
        if backing:
            self.set(*backing.settings, *settings)

    @functools.cached_property
    def s3(self):
        return self.server.client()

    def boto(self, call, key, **arguments):
        return getattr(self.s3, call)(Bucket=self.name, Key=key, **arguments)

    def set(self, *settings, **options):
        return self.server.run("bucket", "set", self.name, *settings, **options)

    def command(self, name, prefix="", *flags, **options):
        return self.server.run(name, f"s3://{self.name}/{prefix}", *flags, **options)

    def flush(self, *arguments, **options):
        return self.command("flush", *arguments, **options)

    def evict(self, *arguments):
        self.command("evict", *arguments)

    def prefetch(self, *arguments, **options):
        return self.command("prefetch", *arguments, **options)

    def make_cold(self):
        """Leaves every object in the backing store alone."""
        self.flush()
        self.evict()
        assert self.report["cached_bytes"] == 0

    @property
    def report(self):
        response = self.server.raw().request("GET", f"/_stoker/buckets/{self.name}")
        return json.loads(succeeded(response).body)["tier"]

    def counter(self, name):
        return counter(self.server, name)

    def begin(self, *arguments, **keywords):
        """call(), as a Future."""
        return in_background(self.call, *arguments, **keywords)

    def status_of(self, method, key, headers=None, body=b""):
        return self.call(method, key, headers, body).status

    def etag(self, key):
        return succeeded(self.call("HEAD", key)).headers["etag"]

    def get_range(self, key, start, size):
        response = self.call("GET", key, {"range": f"bytes={start}-{start + size - 1}"})
        assert response.status == 206, (key, response.status, response.body[:500])
        return response.body

    def put_parts(self, key, bodies):
        upload = self.begin_upload(key)
        for number, body in enumerate(bodies, 1):
            self.put_part(upload, number, body)
        self.complete(upload, range(1, len(bodies) + 1))

    def fetched_by(self, action, *arguments):
        """The bytes that came from the backing store while the action ran."""
        before = self.counter("fetched_bytes")
        action(*arguments)
        return self.counter("fetched_bytes") - before

    def await_drain(self):
        wait_until(lambda: self.report["dirty_keys"] == 0, "the drain")

    def await_backing(self):
        """After an outage, calls that need the store may fail until it has been tried again."""
        wait_until(lambda: self.status_of("GET", "?max-keys=1") == 200, "the outage to end")

    def assert_drains_to(self, objects):
        """After a flush, the backing store and the bucket hold these objects and no others."""
        self.flush()
        stored = self.backing.objects()
        assert sorted(stored) == sorted(objects)
        assert [key for key, body in objects.items() if stored[key] != body] == []
        assert (self.report["dirty_keys"], self.report["dirty_bytes"]) == (0, 0)
        self.assert_holds(objects)


def stop_and_check(server):
    server.close()
    done = run_stoker("check", *server.drives, status=None)
    assert done.returncode == 0, done.stdout + done.stderr
