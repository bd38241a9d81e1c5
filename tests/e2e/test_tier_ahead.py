"""Objects that are read in the order of their keys are fetched before they are asked for."""

import random
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
from s3_support import new_key

from harness import wait_until
from harness.faults import KIB, MIB, Bucket, data_files, succeeded, unique_body
from harness.library import Client
from harness.tiers import stop_and_check

SIZE = 32 * KIB
WINDOW = 8  # objects


def lay_out(backing, count, size=SIZE, prefix="data/"):
    objects = {f"{prefix}{number:04}": unique_body(size) for number in range(count)}
    for key, body in objects.items():
        backing.put(key, body)
    return objects


def set_knob(tiered, size):
    tiered.server.run("controller", "knob", f"readahead_bytes={size}")


@pytest.fixture
def start(start_tiered):
    def started(backing, *settings, ahead=WINDOW * SIZE, flags=()):
        knob = ("--controller", "static", "--knob", f"readahead_bytes={ahead}")
        return start_tiered(backing, *settings, flags=(*knob, *flags))

    return started


class Loader:
    """Reads objects of one size in order, none of which is on the node at first."""

    def __init__(self, tiered, objects, get=None):
        self.tiered, self.objects, self.get = tiered, objects, get or tiered.get
        self.left, self.size = list(objects), len(next(iter(objects.values())))
        self.fetched_before = tiered.counter("fetched_bytes")

    def read(self, count=1):
        for key in self.left[:count]:
            assert self.get(key) == self.objects[key], key
        del self.left[:count]

    @property
    def lead(self):
        """How many more objects were fetched than read."""
        fetched = (self.tiered.counter("fetched_bytes") - self.fetched_before) / self.size
        return fetched - (len(self.objects) - len(self.left))

    def await_lead(self, count):
        wait_until(lambda: self.lead >= min(count, len(self.left)), "the readahead")
        assert self.lead == min(count, len(self.left))

    def get_ahead(self, count=WINDOW):
        """Slows down until the listing has come, and then earns a window of `count`."""
        self.read(17)
        pause_s = 0.02
        while self.lead <= 0:
            self.read()
            time.sleep(pause_s)
            pause_s *= 1.5
        self.read(count // 2)
        self.await_lead(count)
        return self


def fetched_keys(backing):
    return sorted(line.split()[1].split("/", 2)[2] for line in backing.seen("GET", "[a-z]"))


def test_ordered_reads_become_hits_within_the_knob(garage_backing, start):
    objects = lay_out(garage_backing, 90)
    lay_out(garage_backing, 2, prefix="other/")
    tiered = start(garage_backing)
    loader = Loader(tiered, objects).get_ahead()
    for _ in range(12):
        loader.read()
        loader.await_lead(WINDOW)

    set_knob(tiered, 20 * SIZE)
    loader.await_lead(20)
    read = len(objects) - len(loader.left)
    wait_until(lambda: tiered.report["cached_bytes"] == (read + 20) * SIZE, "the copies")
    set_knob(tiered, 0)
    with garage_backing.outage():
        loader.read(20)
    assert loader.lead == 0

    set_knob(tiered, 64 * MIB)
    loader.await_lead(len(loader.left))
    loader.read(len(loader.left))
    assert fetched_keys(garage_backing) == list(objects)
    assert tiered.counter("ordered_reads") == len(objects) - 16


def test_streams_of_two_jobs_fetch_each_object_once(garage_backing, start):
    jobs = [lay_out(garage_backing, 70, KIB, prefix) for prefix in ("a/", "b/")]
    tiered = start(garage_backing)
    loaders = [Loader(tiered, objects) for objects in jobs]
    for loader in loaders:
        loader.read(17)
    objects = jobs[0] | jobs[1]
    keys = [key for pair in zip(*(each.left for each in loaders), strict=True) for key in pair]
    with ThreadPoolExecutor(6) as streams:
        assert list(streams.map(tiered.get, keys)) == [objects[key] for key in keys]
    assert fetched_keys(garage_backing) == list(objects)


def test_shuffled_reads_fetch_nothing_more(garage_backing, start):
    objects = lay_out(garage_backing, 100, KIB)
    tiered = start(garage_backing)
    listings = len(garage_backing.proxy.seen(".*list-type"))
    shuffled = random.Random(1).sample(list(objects), 70)
    for key in shuffled:
        assert tiered.get(key) == objects[key]
    assert tiered.counter("ordered_reads") == 0
    assert len(garage_backing.proxy.seen(".*list-type")) == listings
    assert fetched_keys(garage_backing) == sorted(shuffled)


def test_ordered_reads_are_counted_with_the_knob_at_zero(folder_backing, start):
    objects = lay_out(folder_backing, 40)
    loader = Loader(start(folder_backing, ahead=0), objects)
    loader.read(30)
    assert (loader.tiered.counter("ordered_reads"), loader.lead) == (30 - 16, 0)


def test_a_reader_that_skips_most_keys_wastes_little(folder_backing, start):
    objects = dict(list(lay_out(folder_backing, 600, KIB).items())[::4])
    loader = Loader(start(folder_backing), objects)
    loader.read(len(objects))
    assert loader.lead <= 2 * (len(objects) // 32 + 1)  # two for each scan that is tried


def test_changes_after_the_fetch_are_seen(garage_backing, start):
    objects = lay_out(garage_backing, 50)
    tiered = start(garage_backing)
    loader = Loader(tiered, objects).get_ahead()
    replaced, deleted = loader.left[WINDOW : WINDOW + 2]
    with garage_backing.hold("GET", replaced, answer=True, after=8 * KIB, times=1) as gate:
        loader.read(2)
        gate.wait()
        for key in (loader.left[0], replaced):
            objects[key] = unique_body(SIZE)
            tiered.put(key, objects[key])
        succeeded(tiered.call("DELETE", deleted))
    tiered.flush()
    loader.read(loader.left.index(deleted))
    assert tiered.status_of("GET", deleted) == 404
    del objects[deleted]
    tiered.assert_holds(objects)


def test_nothing_is_fetched_beyond_the_grant(folder_backing, start):
    objects = lay_out(folder_backing, 50, prefix="data/a")
    lay_out(folder_backing, WINDOW, prefix="data/b")
    tiered = start(folder_backing)
    raw = tiered.server.raw(*new_key(tiered.server, f"{tiered.name}/data/a:r"))
    loader = Loader(
        tiered, objects, lambda key: succeeded(raw.request("GET", f"/{tiered.name}/{key}")).body
    ).get_ahead()
    while loader.left:
        loader.read()
        loader.await_lead(WINDOW)
    tiered.evict()
    assert loader.lead == 0


def test_the_start_of_a_large_object_is_fetched(folder_backing, start):
    objects = lay_out(folder_backing, 50, MIB // 4)
    objects["data/large"] = unique_body(6 * MIB)
    folder_backing.put("data/large", objects["data/large"])
    loader = Loader(start(folder_backing, ahead=2 * MIB), objects).get_ahead()
    loader.read(len(loader.left) - 1)
    wait_until(lambda: loader.lead == 8, "2 MiB of it")
    loader.read()
    assert loader.tiered.counter("fetched_bytes") == sum(map(len, objects.values()))


@pytest.mark.parametrize("end", ["stop", "detach"])
def test_a_scan_does_not_outlast_its_server_or_store(garage_backing, start, end):
    objects = lay_out(garage_backing, 50)
    tiered = start(garage_backing, flags=("--stop-timeout", "1s"))
    loader = Loader(tiered, objects).get_ahead()
    with garage_backing.hold("GET", loader.left[WINDOW]) as gate:
        loader.read()
        gate.wait()
        if end == "stop":
            tiered.server.restart()
        else:
            tiered.set("backing=")
    assert tiered.status_of("GET", loader.left[WINDOW]) == (200 if end == "stop" else 404)


def test_a_listing_that_fails_is_no_outage_and_is_not_repeated(garage_backing, start):
    objects = lay_out(garage_backing, 50, KIB)
    tiered = start(garage_backing)
    loader = Loader(tiered, objects)
    listing = ".*list-type=2.*start-after"
    with garage_backing.proxy.hold(listing) as gate:
        gate.cut_all()
        loader.read(17)
        gate.wait()
        tiered.evict()  # waits for the scan's end
        loader.read(len(loader.left))
        tiered.evict()
    assert len(set(garage_backing.proxy.seen(listing))) == 1  # however often it was tried
    assert "unavailable" not in tiered.server.log


def test_a_bucket_is_deleted_while_a_fetch_hangs(garage_backing, start):
    objects = lay_out(garage_backing, 40, KIB)
    tiered = start(garage_backing, ahead=WINDOW * KIB)
    loader = Loader(tiered, objects).get_ahead()
    with garage_backing.hold("GET", loader.left[WINDOW], answer=True) as gate:
        loader.read()
        gate.wait()
        for key in objects:
            garage_backing.delete(key)
        succeeded(tiered.server.raw().request("DELETE", f"/{tiered.name}"))
    assert tiered.status_of("GET", loader.left[WINDOW - 1]) == 404
    stop_and_check(tiered.server)


def test_batch_entries_count_as_reads(folder_backing, start):
    objects = lay_out(folder_backing, 50)
    tiered = start(folder_backing)

    def get(key):
        batch = f"<Batch><Object><Key>{key}</Key></Object></Batch>".encode()
        answer = succeeded(tiered.call("POST", "?batch", None, batch))
        with tarfile.open(fileobj=BytesIO(answer.body)) as entries:
            return entries.extractfile(key).read()

    Loader(tiered, objects, get).get_ahead()


def test_opens_of_the_library_count_once(folder_backing, start):
    objects = lay_out(folder_backing, 50)
    tiered = start(folder_backing)
    with Client(tiered.server) as client:
        loader = Loader(tiered, objects, lambda key: client.get(f"s3://{tiered.name}/{key}"))
        loader.get_ahead()
        while loader.left:
            loader.read()
            loader.await_lead(WINDOW)
    assert tiered.counter("ordered_reads") == len(objects) - 16


@pytest.mark.soak
def test_on_full_drives_copies_pass_through_and_spare_the_stable_part(folder_backing, start):
    size, window = 512 * KIB, 24
    objects = lay_out(folder_backing, 280, size)
    tiered = start(folder_backing, ahead=window * size, flags=("--disk", 96 * MIB))

    def epoch():
        loader = Loader(tiered, objects)
        loader.read(len(objects))
        return tiered.counter("fetched_bytes") - loader.fetched_before

    assert epoch() <= (len(objects) + 2) * size
    epoch()
    assert epoch() <= len(objects) * size - 48 * MIB
    wait_until(lambda: not data_files(tiered.server, "blobs"), "the passing copies to go")


def test_what_is_evicted_within_the_window_is_fetched(folder_backing, start):
    objects = lay_out(folder_backing, 50)
    tiered = start(folder_backing, flags=("--disk", 96 * MIB))
    Bucket(tiered.server).put("ballast", bytes(48 * MIB))
    written = tiered.put_new("data/written", [SIZE] * WINDOW)
    tiered.flush()
    loader = Loader(tiered, objects | written).get_ahead()
    loader.read(len(loader.left) - WINDOW)
    assert loader.lead == 0
    tiered.server.run("controller", "knob", "save_room_percent=50")
    loader.await_lead(WINDOW)


def test_a_copy_in_a_buffer_is_no_staler_than_one_on_the_drives(folder_backing, start):
    objects = lay_out(folder_backing, 50)
    tiered = start(folder_backing, "revalidate=never", flags=("--disk", 96 * MIB))
    tiered.server.run("controller", "knob", "save_room_percent=50")
    Bucket(tiered.server).put("ballast", bytes(48 * MIB))
    loader = Loader(tiered, objects).get_ahead()
    assert tiered.report["cached_bytes"] < WINDOW * SIZE

    ours, listed, evicted = loader.left[:3]
    objects |= {key: unique_body(SIZE) for key in (ours, listed, evicted)}
    tiered.put(ours, objects[ours])
    loader.read()
    folder_backing.put(listed, objects[listed])
    succeeded(tiered.call("GET", "?list-type=2"))
    loader.read()
    folder_backing.put(evicted, objects[evicted])
    tiered.evict()
    loader.read()
