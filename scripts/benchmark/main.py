"""The command line of the benchmark."""

import argparse
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from cluster import garage

from . import growth, isolation, kv, machine, tiers
from .comparison import Comparison
from .machine import SCRIPTS, TOOLS, BenchError
from .parts import PARTS
from .peers import STORES, Garage, conda_version, install_tool
from .report import Report, render_again
from .rig import Rig
from .rows import ROWS
from .runs import GIB, Runner
from .stores import Programs, Stoker, Store

BUILD = SCRIPTS.parent / "build"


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
    parser = argparse.ArgumentParser(
        description="Compares Stoker with other S3 servers and a bare pipe, on loopback. "
        "An option that names another part runs only that."
    )
    add = parser.add_argument
    add("--stores", type=some_of(STORES), help=f"of {', '.join(STORES)}")
    add("--rows", type=some_of(ROWS), help=f"of {', '.join(ROWS)}")
    add("--repeat", type=int, default=1, metavar="N", help="run N times and print the medians")
    add("--scale", type=float, default=1, help="multiplies every size and count")
    add("--all", action="store_true", help="the comparison, and then every part below")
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
    add(
        "--output",
        type=full_path,
        metavar="FILE",
        help="keep the JSON in FILE as it comes, with the comparison's table and chart beside it",
    )
    add("--render", type=full_path, metavar="FILE", help="only write those two again, from FILE")
    add("--evict", action="store_true", help="evict the store's files, not the whole page cache")
    add("--dir", type=full_path, default=BUILD, help="on the drive to measure")
    add("--stoker", type=full_path, default=BUILD / "stoker", metavar="PROGRAM")
    add("--serve-flags", type=shlex.split, default=[], metavar="FLAGS", help="for stoker serve")
    add(
        "--peers",
        type=full_path,
        default=os.environ.get("BENCH_PEERS") or TOOLS / "peers",
        metavar="PREFIX",
        help="where bin/minio and bin/weed are, or will be installed (BENCH_PEERS)",
    )
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    if not 0.0001 <= arguments.scale <= 100:
        parser.error("--scale must be from 0.0001 to 100")
    if arguments.all:
        arguments.growth, arguments.tiers, arguments.kv = True, list(tiers.CASES), list(kv.CASES)
        arguments.isolation, arguments.parts = list(isolation.CASES), list(PARTS)
    named = arguments.growth, arguments.tiers, arguments.kv, arguments.isolation, arguments.parts
    if not arguments.rows:
        arguments.rows = list(ROWS) if arguments.all or not any(named) else []
    if arguments.stores and not (arguments.rows or arguments.isolation):
        parser.error("--stores is for the comparison and for --isolation")
    return arguments


def check_machine(arguments: argparse.Namespace) -> None:
    if not os.access(arguments.stoker, os.X_OK):
        raise BenchError(f"there is no program {arguments.stoker}: run make first")
    if arguments.output and (
        arguments.output.is_dir() or not os.access(arguments.output.parent, os.W_OK)
    ):
        raise BenchError(f"cannot write {arguments.output}")
    arguments.dir.mkdir(parents=True, exist_ok=True)
    rows = [ROWS[name] for name in arguments.rows]
    sizes = [round(row.size_bytes * arguments.scale) for row in rows if not row.in_ram]
    for part, chosen in (
        (growth, arguments.growth),
        (tiers, arguments.tiers),
        (kv, arguments.kv),
        (isolation, arguments.isolation),
    ):
        sizes.append(part.stored_bytes(arguments.scale) if chosen else 0)
    check_space(arguments.dir, max(sizes), "another --dir, fewer --rows")
    if in_ram := [round(row.size_bytes * arguments.scale) for row in rows if row.in_ram]:
        check_space(machine.RAM_FOLDER, max(in_ram), "--rows without those in RAM")


def check_space(folder: Path, data_bytes: int, remedy: str) -> None:
    # Twice the data: some stores hold parity, or a second copy while they join parts.
    needed, free = 2 * data_bytes / GIB, shutil.disk_usage(folder).free / GIB
    if free < needed:
        raise BenchError(
            f"{folder} has {free:.1f} GiB free and the run needs {needed:.1f}: "
            f"choose {remedy} or a smaller --scale"
        )


def run_parts(arguments: argparse.Namespace, runner: Runner, report: Report) -> None:
    scale, programs = arguments.scale, runner.programs
    rivals = [STORES[name] for name in arguments.stores or ()] or isolation.KINDS
    needed: list[type[Store]] = [Stoker]
    needed += [peer for name in arguments.parts for peer in PARTS[name].peers]
    needed += (rivals if arguments.isolation else []) + ([Garage] if arguments.tiers else [])
    for kind in needed:
        kind.install(programs)
        report.name_store(kind, programs)
    if "ram" in arguments.kv:
        install_tool("valkey", unless=kv.VALKEY_PROGRAM)
        report.versions["Valkey"] = conda_version(kv.VALKEY_PROGRAM.parents[1], "valkey-server")

    grown = growth.new_table(scale)
    cases = tiers.Cases(Rig(programs, runner.folder, runner.drop_caches), scale, tiers.new_table())
    kv_cases = kv.Cases(programs, runner.folder, scale, kv.new_table())
    tenants = isolation.new_table(rivals)
    parts = {name: PARTS[name].new_table() for name in arguments.parts}
    report.tables += [grown, cases.table, kv_cases.table, tenants, *parts.values()]
    for _ in range(arguments.repeat):
        if arguments.growth:
            growth.run(runner, grown, scale)
        for name in arguments.tiers:
            tiers.CASES[name](cases)
        for name in arguments.kv:
            kv.CASES[name](kv_cases)
        isolation.run(runner, tenants, rivals, arguments.isolation, scale)
        for name, table in parts.items():
            PARTS[name].run(runner, table, scale)


def run(arguments: argparse.Namespace) -> None:
    check_machine(arguments)
    programs = Programs(arguments.stoker, arguments.serve_flags, arguments.peers)
    drop_caches = not arguments.evict and machine.may_drop_caches()
    report = Report(arguments.dir, arguments.scale, arguments.repeat, drop_caches, arguments.output)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir) as folder:
        runner = Runner(programs, Path(folder), drop_caches)
        kinds = [STORES[name] for name in arguments.stores or STORES]
        comparison = Comparison(runner, report, kinds, arguments.scale, bool(arguments.stores))
        try:
            comparison.run([ROWS[name] for name in arguments.rows], arguments.repeat)
            run_parts(arguments, runner, report)
        finally:
            report.finish(arguments.json)
    if Stoker in comparison.failed:
        raise BenchError("Stoker failed in a row: see above")


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.render:
            render_again(arguments.render)
        else:
            run(arguments)
    except (BenchError, garage.ClusterError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("bench: interrupted", file=sys.stderr)
        return 1
    return 0
