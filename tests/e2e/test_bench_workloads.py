"""`stoker bench train`, `weights` and `kv`. Delays are planted, and no speed is judged."""

import contextlib
import json
import signal
import statistics
import subprocess
import time

import pytest

from harness import run_stoker, wait_until
from harness.environment import BINARY, with_changes
from harness.faults import KIB, MIB, Bucket
from harness.proxy import Proxy
from harness.support import in_background

TINY = ("--workload=unet3d", "--sample-size=1KiB", "--scale=0.25", "--save-size=64KiB")


@pytest.fixture
def bucket(shared_server):
    return Bucket(shared_server())


@pytest.fixture
def proxy(bucket):
    with contextlib.closing(Proxy(bucket.server.port)) as proxy:
        yield proxy


def bench(bucket, workload, *flags, status=0):
    done = bucket.server.run(
        "bench", workload, "--bucket", bucket.name, "--json", *flags, status=status
    )
    return done.stderr if status else json.loads(done.stdout)


def sizes_under(bucket, folder):
    return [size for key, size in bucket.sizes().items() if key.startswith(f"p/data/{folder}")]


@pytest.mark.parametrize(
    ("job", "scale", "sample", "count", "batch", "step", "mark"),
    [
        ("resnet50", 1e-5, 114_660, 13, 400, 0.224, 0.9),
        ("retinanet", 1e-5, 322_957, 12, 24, 0.04755, 0.85),
        ("whisper", 1e-4, 200_000, 28, 32, 0.25, 0.9),
    ],
)
def test_a_run_has_its_shape_and_its_times_add_up(
    bucket, job, scale, sample, count, batch, step, mark
):
    run = bench(bucket, "train", f"--workload={job}", f"--scale={scale}", "--prefix=p", "--keep")
    stored = sizes_under(bucket, "samples/")
    assert (len(stored), statistics.mean(stored)) == (count, sample)
    assert (run["steps"], run["samples"], run["checkpoints"]) == (4, 4 * batch, 2)
    assert sum(sizes_under(bucket, "checkpoint-0/")) == pytest.approx(
        run["checkpoint_bytes"], abs=8
    )
    assert run["pass_mark"] == mark and ("not an MLPerf result" in run["note"]) == (
        job != "whisper"
    )

    judged = 3 * step / run["accelerator_utilisation"]
    lost = run["io_wait_seconds"] + 2 * run["checkpoint_seconds"]
    assert 3 * step + lost <= judged * 1.0001 < run["end_to_end_seconds"]
    assert run["io_overhead"] == pytest.approx(run["io_wait_seconds"] / judged, rel=1e-3, abs=1e-9)


def test_saves_of_one_file_go_to_their_own_folders_and_are_timed_one_by_one(bucket, proxy):
    flags = ("--step-time=1ms", "--duration=7ms", "--batch=2", "--prefix=p", "--keep")
    saves = ("--saves=3", "--save-folders=3", "--one-file", "--save-size=11MiB")
    run = bench(bucket, "train", *TINY, *flags, *saves, "--endpoint", proxy.endpoint)
    assert [sizes_under(bucket, f"checkpoint-{n}/") for n in range(3)] == [[11 << 20]] * 3
    assert len(proxy.seen("PUT .*/checkpoint-2/.*partNumber")) == 3
    assert run["samples"] == 7 * 2
    assert [period["compute_seconds"] for period in run["periods"]] == [0.002] * 3
    for name, total in (("io_wait_seconds", 1), ("checkpoint_seconds", 3)):
        in_periods = sum(period[name] for period in run["periods"])
        assert in_periods == pytest.approx(total * run[name], rel=1e-3)


def test_each_epoch_has_an_order_of_its_own(bucket, proxy):
    flags = ("--step-time=1ms", "--duration=4ms", "--streams=1", "--prefix=p", "--keep")
    for epoch, phases in ((1, "write,train"), (1, "train"), (2, "train")):
        more = f"--epoch={epoch}", f"--phases={phases}", "--endpoint", proxy.endpoint
        bench(bucket, "train", *TINY, *flags, *more)
    read = proxy.seen("GET .*/samples/")
    assert read[:28] == read[28:56] != read[56:]


def test_gets_keep_to_a_rate(bucket):
    run = bench(bucket, "small", "--count=11", "--rate=50")
    assert run["get"]["requests"] == 11 and run["get"]["seconds"] >= 0.2
    # The last of these streams would have its turn after a minute.
    run = bench(bucket, "small", "--count=2", "--rate=1", "--concurrency=64", "--duration=300ms")
    assert run["get"]["requests"] <= 1 and 0.3 <= run["get"]["seconds"] < 60


def test_unet3d_samples_vary_as_the_real_ones_do(bucket):
    bench(
        bucket,
        "train",
        "--workload=unet3d",
        "--sample-size=14660",
        "--phases=write",
        "--prefix=p",
        "--keep",
    )
    stored = sizes_under(bucket, "samples/")
    assert (len(stored), statistics.mean(stored)) == (168, 14_660)
    assert statistics.stdev(stored) == pytest.approx(6800, rel=0.15)


def test_accelerators_share_an_epoch(bucket, proxy):
    flags = ("--scale=0.5", "--step-time=1ms", "--duration=4ms", "--accelerators=3")
    bench(bucket, "train", *TINY, *flags, "--endpoint", proxy.endpoint)
    read = proxy.seen("GET .*/samples/")
    assert len(read) == len(set(read)) == 3 * 4 * 7 and read != sorted(read)
    assert bucket.sizes() == {}


@pytest.mark.parametrize(
    ("request_line", "blamed"),
    [
        ("GET .*/samples/.*127", "io_wait_seconds"),
        ("PUT .*/checkpoint-1/", "longest_checkpoint_seconds"),
    ],
)
def test_a_planted_delay_lands_in_its_own_figure(bucket, proxy, request_line, blamed):
    flags = (
        "--workload=whisper",
        "--sample-size=100",
        "--scale=0.0005",
        "--save-size=8KiB",
        "--prefix=p",
        "--step-time=1ms",
        "--duration=4ms",
    )
    with proxy.hold(request_line) as gate:
        running = in_background(bench, bucket, "train", *flags, "--endpoint", proxy.endpoint)
        gate.wait()
        wait_until(lambda: len(sizes_under(bucket, "checkpoint-0/")) == 8, "the save before")
        time.sleep(1.5)
    run = running.result()
    assert run[blamed] > 0.1 and not run["passed"]


def test_the_search_ends_between_a_pass_and_a_failure(bucket):
    flags = ("--step-time=30ms", "--duration=120ms", "--streams=1", "--saves=1", "--find-max")
    found = bench(bucket, "train", *TINY, *flags)
    passed = {trial["accelerators"]: trial["passed"] for trial in found["trials"]}
    most = found["max_accelerators"]
    assert passed[most + 1] is False and passed.get(most, most == 0)
    assert most == max((count for count in passed if passed[count]), default=0)


def test_an_answer_cut_in_its_headers_is_retried_and_the_text_says_so(bucket, proxy):
    flags = ("--step-time=1ms", "--duration=4ms", "--bucket", bucket.name)
    with proxy.hold("GET .*/samples/", answer=True, after=50, times=1) as gate:
        running = in_background(
            bucket.server.run, "bench", "train", *TINY, *flags, "--endpoint", proxy.endpoint
        )
        gate.wait()
        gate.cut()
    for words in "in 0.001 s, 6.8 MiB/s", "raise --duration", "sent again: 1":
        assert words in running.result().stdout


def test_a_damaged_sample_fails_the_run(bucket):
    bench(bucket, "train", *TINY, "--phases=write", "--prefix=p", "--keep")
    key, size = next(item for item in bucket.sizes().items() if "/samples/" in item[0])
    bucket.put(key, bytes(size))
    flags = ("--phases=train", "--prefix=p", "--step-time=1ms", "--save-size=1KiB")
    assert f"wrong data: s3://{bucket.name}/{key}" in bench(bucket, "train", *flags, status=1)
    assert bucket.sizes() == {}


@pytest.mark.parametrize(
    ("save", "held"),
    [
        (["--save-size=300MiB"], "POST .*uploads"),
        (["--save-size=6MiB", "--one-file"], "POST .*uploads"),
        (["--save-size=6MiB", "--one-file"], "PUT .*partNumber=2"),
    ],
)
def test_an_interrupt_in_mid_save_leaves_nothing_of_its_own(bucket, proxy, save, held):
    bucket.put("theirs", b"stays")
    flags = (*save, "--step-time=1ms", "--duration=4ms", "--payload=crc32")
    command = [
        BINARY,
        "bench",
        "train",
        *TINY,
        *flags,
        "--bucket",
        bucket.name,
        "--endpoint",
        proxy.endpoint,
    ]
    env = with_changes(bucket.server.client_environment())
    gate = proxy.hold(held, answer=True)
    with subprocess.Popen(
        command, env=env, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as run:
        with gate:
            gate.wait()
            run.send_signal(signal.SIGINT)
        assert run.communicate()[1] == b"stoker: interrupted\n"
    assert (bucket.sizes(), bucket.uploads()) == ({"theirs": 5}, {})


def test_every_replica_loads_all_the_weights(bucket):
    run = bench(
        bucket, "weights", "--scale=0.009", "--replicas=2", "--streams=2", "--prefix=p", "--keep"
    )
    stored = sizes_under(bucket, "model/")
    assert len(stored) == 4 and sum(stored) == run["model_bytes"] == run["save"]["bytes"]
    assert run["load"]["bytes"] == 2 * run["model_bytes"]
    assert run["load_seconds"] == pytest.approx(run["load"]["seconds"])


def test_an_evicted_block_is_a_miss(bucket):
    bucket.server.run("bucket", "set", bucket.name, "cache=64MiB")
    flags = ("--scale=1/4096", "--block-size=256KiB", "--prefix=p")
    assert bench(bucket, "kv", *flags, "--phases=put", "--keep")["put"]["bytes"] == 2 * MIB
    for key in sorted(bucket.sizes())[:2]:
        bucket.delete(key)
    run = bench(bucket, "kv", *flags, "--phases=get")
    assert (run["hit_rate"], run["get"]["bytes"], run["miss"]["requests"]) == (
        0.75,
        6 * 256 * KIB,
        32,
    )
    assert run["tokens_per_second"] == pytest.approx(run["get"]["bytes_per_second"] / 131_072)
    assert bucket.sizes() == {}


def test_bad_options_name_their_cause(bucket):
    assert "raise --block-size" in bench(bucket, "kv", "--scale=100", "--block-size=4KiB", status=2)
    said = run_stoker("bench", "train", "--workload=bert", status=2).stderr
    assert "resnet50, unet3d, retinanet or whisper" in said
    assert (
        "at most 4096"
        in run_stoker("bench", "weights", "--replicas=256", "--streams=17", status=2).stderr
    )
    assert "at most 63" in bench(
        bucket, "train", "--workload=retinanet", "--accelerators=64", status=2
    )
