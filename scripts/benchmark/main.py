"""The command line of the comparison."""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from cluster import garage

from . import isolation, kv, machine, runs, tiers
from .machine import BenchError
from .parts import PARTS
from .rig import Rig
from .stores import STORES, Programs, Store, conda_version
from .table import Table

REPOSITORY = Path(__file__).resolve().parents[2]


def some_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.lower().replace(",", " ").split()
        if not names or set(names) - set(known):
            raise argparse.ArgumentTypeError(f"expected some of {', '.join(known)}, not '{text}'")
        return [name for name in known if name in names]

    return parse


def full_path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def parse_arguments() -> argparse.Namespace:
    rows = list(runs.all_rows(1))
    parser = argparse.ArgumentParser(
        description="Compares Stoker with MinIO and SeaweedFS on loopback, and then measures it "
        "in front of Garage and beside Valkey. An option that names a part runs only that."
    )
    add = parser.add_argument
    add("--stores", type=some_of(STORES), help=f"of {', '.join(STORES)}")
    add("--rows", type=some_of(rows), help=f"of {', '.join(rows)}")
    add("--repeat", type=int, default=1, metavar="N", help="run N times and print the medians")
    add("--scale", type=float, default=1, help="multiplies every size and count")
    add("--growth", action="store_true", help="Stoker alone, at 100,000 and 1,000,000 objects")
    add(
        "--tiers",
        type=some_of(tiers.CASES),
        nargs="?",
        const=list(tiers.CASES),
        default=[],
        metavar="CASES",
        help=f"Stoker in front of Garage: all, or some of {', '.join(tiers.CASES)}",
    )
    add(
        "--kv",
        type=some_of(kv.CASES),
        nargs="?",
        const=list(kv.CASES),
        default=[],
        metavar="CASES",
        help=f"the Redis door beside Valkey: all, or some of {', '.join(kv.CASES)}",
    )
    add(
        "--isolation",
        type=some_of(isolation.CASES),
        nargs="?",
        const=list(isolation.CASES),
        default=[],
        metavar="CASES",
        help=f"two tenants, on Stoker and MinIO: all, or some of {', '.join(isolation.CASES)}",
    )
    for name, part in PARTS.items():
        add(f"--{name}", action="append_const", const=name, dest="parts", help=part.help)
    parser.set_defaults(parts=[])
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--output", type=full_path, metavar="FILE", help="also write the JSON to FILE")
    add("--evict", action="store_true", help="evict the store's files, not the whole page cache")
    add("--dir", type=full_path, default=REPOSITORY / "build", help="on the drive to measure")
    add("--stoker", type=full_path, default=REPOSITORY / "build/stoker", metavar="PROGRAM")
    add("--serve-flags", type=shlex.split, default=[], metavar="FLAGS", help="for stoker serve")
    add(
        "--peers",
        type=full_path,
        default=os.environ.get("BENCH_PEERS") or REPOSITORY / ".tools/peers",
        metavar="PREFIX",
        help="where bin/minio and bin/weed are, or will be installed (BENCH_PEERS)",
    )
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    if not 0.0001 <= arguments.scale <= 100:
        parser.error("--scale must be from 0.0001 to 100")
    compare = bool(arguments.rows or (arguments.stores and not arguments.isolation))
    if arguments.growth and compare:
        parser.error("--growth has its own rows and runs Stoker alone")
    named = arguments.growth, arguments.tiers, arguments.kv, arguments.isolation, arguments.parts
    if not (compare or any(named)):
        compare, arguments.tiers, arguments.kv = True, list(tiers.CASES), list(kv.CASES)
        arguments.isolation, arguments.parts = list(isolation.CASES), list(PARTS)
    few = ["stoker", "minio"] if arguments.isolation else ["stoker"]
    arguments.stores = arguments.stores or (list(STORES) if compare else few)
    arguments.rows = arguments.rows or (rows if compare else [])
    return arguments


def install_peers(prefix: Path, kinds: list[type[Store]]) -> None:
    peers = [kind for kind in kinds if kind.package]
    missing = [kind.package for kind in peers if not (prefix / "bin" / kind.program).exists()]
    command = [REPOSITORY / "scripts/conda-install", prefix, *missing]
    if missing and subprocess.run(list(map(str, command)), stdout=sys.stderr).returncode:
        raise BenchError(f"could not install {' and '.join(missing)}; --stores stoker needs none")


def install_garage() -> str:
    """Returns its version."""
    command = [str(REPOSITORY / "scripts/install-tools"), "garage"]
    if not garage.PROGRAM.exists() and subprocess.run(command, stdout=sys.stderr).returncode:
        raise BenchError("could not install Garage, which only --tiers needs")
    return conda_version(garage.PROGRAM.resolve().parents[1], "garage")


def install_valkey() -> str:
    """Returns its version."""
    command = [str(REPOSITORY / "scripts/install-tools"), "valkey"]
    if not kv.VALKEY_PROGRAM.exists() and subprocess.run(command, stdout=sys.stderr).returncode:
        raise BenchError("could not install Valkey, which only --kv ram needs")
    return conda_version(kv.VALKEY_PROGRAM.parents[1], "valkey-server")


def check_machine(arguments: argparse.Namespace, data_bytes: int) -> None:
    if not os.access(arguments.stoker, os.X_OK):
        raise BenchError(f"there is no program {arguments.stoker}: run make first")
    if arguments.output and not os.access(arguments.output.parent, os.W_OK):
        raise BenchError(f"cannot write {arguments.output}")
    arguments.dir.mkdir(parents=True, exist_ok=True)
    # Twice the data: some stores hold a second copy while they join parts.
    needed, free = 2 * data_bytes / runs.GIB, shutil.disk_usage(arguments.dir).free / runs.GIB
    if free < needed:
        raise BenchError(
            f"{arguments.dir} has {free:.1f} GiB free and the run needs {needed:.1f}: "
            "choose another --dir or a smaller --scale"
        )


def report(
    arguments: argparse.Namespace, tables: list[Table], versions: dict[str, str], caveats: list[str]
) -> None:
    host = machine.describe(arguments.dir)
    if host["file_system"] in ("tmpfs", "ramfs"):
        caveats = [*caveats, f"{arguments.dir} is in RAM: no write was durable and no read cold."]
    cold = "files evicted" if arguments.evict else "page cache dropped"
    settings = {
        "scale": arguments.scale,
        "repeat": arguments.repeat,
        "cold": cold,
        "caveats": caveats,
    }
    figures = [figure for table in tables for figure in table.as_json()]
    whole = {"machine": host, "versions": versions, **settings, "figures": figures}
    if arguments.json:
        print(json.dumps(whole, indent=2))
    else:
        print("{cores} cores of {cpu}, Linux {kernel}, {file_system}".format_map(host))
        print(", ".join(f"{name} {version}" for name, version in versions.items()))
        how = "" if arguments.growth else f"; before cold reads: restart, {cold}"
        print(f"scale {arguments.scale:g}, median of {arguments.repeat}{how}")
        for table in tables:
            print(f"\n{table}")
        print(*caveats, sep="\n")
    if arguments.output:
        arguments.output.write_text(json.dumps(whole, indent=2) + "\n")


def run(arguments: argparse.Namespace) -> None:
    rows = {name: runs.all_rows(arguments.scale)[name] for name in arguments.rows}
    kinds = [STORES[name] for name in arguments.stores]
    if arguments.growth:
        table = runs.growth_table(arguments.scale)
        data_bytes = runs.growth_counts(arguments.scale)[-1] * runs.TINY_BYTES
    else:
        table = runs.comparison_table(kinds)
        data_bytes = sum(row.size_bytes for row in rows.values())
    if arguments.tiers:
        data_bytes = max(data_bytes, tiers.stored_bytes(arguments.scale))
    if arguments.kv:
        data_bytes = max(data_bytes, kv.stored_bytes(arguments.scale))
    if arguments.isolation:
        data_bytes = max(data_bytes, isolation.stored_bytes(arguments.scale))
    check_machine(arguments, data_bytes)
    peers = (peer for name in arguments.parts for peer in PARTS[name].peers)
    used = list(dict.fromkeys([*kinds, *peers]))
    install_peers(arguments.peers, used)
    programs = Programs(arguments.stoker, arguments.serve_flags, arguments.peers)
    versions = {kind.name: kind.version(programs) for kind in used}
    if arguments.tiers:
        versions["Garage"] = install_garage()
    if "ram" in arguments.kv:
        versions["Valkey"] = install_valkey()
    arguments.evict |= not machine.may_drop_caches()

    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir) as folder:
        runner = runs.Runner(programs, Path(folder), not arguments.evict, table)
        rig = Rig(programs, Path(folder), not arguments.evict)
        cases = tiers.Cases(rig, arguments.scale, tiers.new_table())
        kv_cases = kv.Cases(programs, Path(folder), arguments.scale, kv.new_table())
        rivals = kinds if len(kinds) < len(STORES) else isolation.KINDS
        tenants = isolation.new_table(rivals)
        parts = {name: PARTS[name].new_table() for name in arguments.parts}
        # The stores take turns, so that a slow minute of the machine does not fall on one alone.
        for _ in range(arguments.repeat):
            if arguments.growth:
                runner.grow("sequential", arguments.scale)
                runner.grow("random", arguments.scale)
            runner.compare(kinds, rows)
            for name in arguments.tiers:
                tiers.CASES[name](cases)
            for name in arguments.kv:
                kv.CASES[name](kv_cases)
            isolation.run(runner, tenants, rivals, arguments.isolation, arguments.scale)
            for name, part_table in parts.items():
                PARTS[name].run(runner, part_table, arguments.scale)
    caveats = [caveat for kind in used for caveat in kind.caveats(versions[kind.name])]
    tables = table, cases.table, kv_cases.table, tenants, *parts.values()
    report(arguments, [table for table in tables if table.figures], versions, caveats)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(arguments)
    except (BenchError, garage.ClusterError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bench: interrupted", file=sys.stderr)
        return 1
    return 0
