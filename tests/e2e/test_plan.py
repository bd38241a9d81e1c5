"""`stoker plan`: its figures, its advice, and numbers as people type them."""

import json
import math
import shlex

import pytest

from harness import run_stoker

MODEL = "--params 70B --interval 30m --samples-per-second 2000 --sample-size 500KB"
EXAMPLE = f"{MODEL} --read-bandwidth 10GB/s"
ROOMY = f"{MODEL} --read-bandwidth 40GB/s --write-bandwidth 40GB/s --capacity 1PB"


def plan(flags, *more):
    return json.loads(run_stoker("plan", *shlex.split(flags), *more, "--json").stdout)


def assert_figures(made, **figures):
    assert {name: made[name] for name in figures} == pytest.approx(figures, rel=1e-3)


def isolation(folder, idle_ms, burst_ms, share=0.8, encoding="utf-8"):
    results = {
        "serving_alone": {"latency_ms": {"p99": idle_ms}},
        "serving_in_burst": {"latency_ms": {"p99": burst_ms}},
        "allowed_p99_ms": 2 * idle_ms + 1,
        "burst_share": share,
    }
    path = folder / f"isolation-{burst_ms}.json"
    path.write_text(json.dumps(results, indent=2), encoding=encoding, newline="\r\n")
    return f"--bench={path}"


@pytest.mark.parametrize(
    "flags",
    [
        EXAMPLE,
        (
            "--params 70e9 --interval 0.5h --samples-per-second 2k --sample-size '500 kB' "
            "--read-bandwidth 80Gbit/s"
        ),
        (
            "--params=70 billion --interval 30 min --samples_per_second 2,000 --sample-size 500 kB "
            "--read-bandwidth '10\u00a0gb/s'"
        ),
    ],
)
def test_a_70b_model(flags):
    made = plan(flags)
    assert made["checkpoint_bytes"] == 980 * 10**9
    assert_figures(
        made,
        sustained_write_bytes_per_second=544.4e6,
        read_floor_bytes_per_second=1e9,
        weight_load_seconds=14,
        read_iops=2000,
    )
    assert "save_seconds" not in made and made["advice"]["not_judged"]


def test_replicas_retention_requests_kv_cache_money_and_failures():
    made = plan(
        f"{EXAMPLE} --write-bandwidth 5GB/s --replicas 4 --keep 5 --copies 3 --request-size 1MB "
        "--layers 80 --kv-heads 8 --context 8192 --sessions 100 --tokens-per-second 10k "
        "--gpus 1024 --gpu-price '$2.50' --gpu-mtbf 51200h --dataset-size 100TB"
    )
    hours, mtbf = 196 / 1800 * 24 * 1024, 50 * 3600
    assert_figures(
        made,
        weight_load_seconds=56,
        retained_bytes=14.7e12,
        read_iops=1000,
        write_iops=980e9 / 90 / 1e6,
        kv_bytes_per_token=327_680,
        kv_cache_bytes=327_680 * 8192 * 100,
        kv_read_bytes_per_second=3.2768e9,
        save_seconds=196,
        gpu_hours_lost_per_day=hours,
        money_lost_per_day=2.5 * hours,
        best_interval_seconds=math.sqrt(2 * 196 * mtbf),
        lost_share=196 / 1800 + (900 + 98) / mtbf,
        peak_capacity_bytes=(6 * 980e9 + 100e12 + 140e9) * 3 + 327_680 * 8192 * 100,
    )
    assert made["lost_share_at_best_interval"] < made["lost_share"]
    assert {line["name"] for line in made["lines"]} == made.keys() - {"lines", "advice", "warnings"}


def test_the_text_shows_the_arithmetic():
    text = " ".join(run_stoker("plan", *ROOMY.split()).stdout.split())
    assert "980 GB = 70 billion parameters x (2 B + 12 B)" in text
    assert "544 MB/s = 980 GB / 30 min" in text
    assert "Advice: one shared system" in text and "nan" not in text


@pytest.mark.parametrize(
    ("flags", "measured", "layout", "reason"),
    [
        ("--serving-budget 5ms", (1, 4), "one shared system", "steady load"),
        ("--write-bandwidth 5GB/s", None, "two tiers", "drain it at 544 MB/s"),
        ("--write-bandwidth 100MB/s", None, "two tiers", "Most is saves"),
        ("--read-bandwidth 1GB/s", None, "two tiers", "repeated reads"),
        ("--capacity 2TB --copies 3", None, "two tiers", "even one checkpoint"),
        ("--capacity 2TB", None, "two tiers", "does not fit"),
        ("", (1, 2, 0.2), "two tiers", "20% of its speed"),
        ("--serving-budget 5ms", (1, 28), "two systems", "28 ms in a burst, over"),
        ("", (1, 4), "two systems", "budget of 3 ms"),
        ("--serving-budget 5ms", (9, 9), "two systems", "Even alone"),
        ("--serving-bandwidth 31GB/s", None, "two systems", "each fit"),
    ],
)
def test_the_advice_gives_its_weightiest_reason_first(tmp_path, flags, measured, layout, reason):
    benches = [isolation(tmp_path, *measured)] if measured else []
    advice = plan(f"{ROOMY} {flags}", *benches)["advice"]
    assert advice["layout"] == layout and reason in advice["reasons"][0]


def test_the_worst_of_several_runs_counts_whatever_saved_them(tmp_path):
    runs = isolation(tmp_path, 1, 30, encoding="utf-16"), isolation(tmp_path, 1, 2, 1, "utf-8-sig")
    assert plan(ROOMY, *runs)["advice"]["layout"] == "two systems"


def test_each_run_is_held_to_its_own_budget(tmp_path):
    runs = isolation(tmp_path, 10, 15), isolation(tmp_path, 1, 8)
    assert "8 ms in a burst, over" in plan(ROOMY, *runs)["advice"]["reasons"][0]


def test_the_advice_names_what_it_could_not_weigh():
    advice = plan(f"{EXAMPLE} --gpus 8 --tokens-per-second 10k")["advice"]
    assert advice["reasons"] == ["The steady load is 10% of the system, without the saves."]
    for option in "--save-time", "--kv-heads", "bench isolation":
        assert option in " ".join(advice["not_judged"])
    advice = plan(f"{MODEL} --write-bandwidth 40GB/s")["advice"]
    assert "without the reads" in advice["reasons"][0]
    assert "--read-bandwidth" in advice["not_judged"][0]


def test_the_time_of_a_save_is_enough_for_its_cost():
    made = plan("--save-time 1min --interval 1h --gpus 60 --gpu-mtbf 300h")
    assert_figures(made, gpu_hours_lost_per_day=24, best_interval_seconds=math.sqrt(120 * 18000))


def test_it_reads_what_the_benchmarks_print(shared_server, tmp_path):
    runs = {
        "checkpoint": ["--object-size=1MiB"],
        "isolation": ["--dataset-size=1MiB", "--burst-size=1MiB", "--duration=100ms", "--rate=20"],
    }
    for name, flags in runs.items():
        done = shared_server().run("bench", name, *flags, "--json", status=None)
        (tmp_path / name).write_text(done.stdout)
    made = plan(MODEL, *(f"--bench={tmp_path / name}" for name in runs))
    measured = json.loads((tmp_path / "checkpoint").read_text())
    assert_figures(
        made,
        save_seconds=980e9 / measured["save"]["bytes_per_second"],
        restore_seconds=980e9 / measured["load"]["bytes_per_second"],
    )
    assert any("p99 was measured" in reason for reason in made["advice"]["reasons"])


def test_it_warns_of_a_speed_that_the_benchmarks_client_limited(tmp_path):
    results = {
        "save": {"bytes_per_second": 2e9, "client_limited": True},
        "load": {"bytes_per_second": 3e9, "client_limited": False},
    }
    (tmp_path / "bench").write_text(json.dumps(results))
    bench = f"--bench={tmp_path / 'bench'}"
    [warning] = plan(MODEL, bench)["warnings"]
    assert "write speed, 2 GB/s" in warning and "--write-bandwidth" in warning
    assert f"Warnings\n  - {warning}\n" in run_stoker("plan", *MODEL.split(), bench).stdout
    assert plan(MODEL, bench, "--write-bandwidth=5GB/s")["warnings"] == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "too little"),
        ("--params seventy", "--params"),
        ("--params 70B --interval 0", "more than zero"),
        ("--params 1,5B", "--params"),
        ("--params 70B --read-bandwidth 10GB/h", "such as 10GB/s"),
        ("--params 70B --read-bandwidth 100G", "such as 10GB/s or 80Gbit/s"),
        ("--params 70B --interval 1m --save-time 2m", "longer than"),
        ("--params 70B --mtbf 1h --failures-per-day 2", "give one of"),
        ("--params 70B --gpu-mtbf 1h", "needs --gpus"),
        ("--params 70B --bench /nowhere", "cannot read /nowhere"),
        (f"--params 70B --bench {__file__}", "not JSON"),
    ],
)
def test_bad_input_names_its_cause(flags, cause):
    assert cause in run_stoker("plan", *flags.split(), status=2).stderr
