"""Removes each sync of the product in turn, in a scratch copy, and expects a test to fail.

It fails if a removal goes unnoticed, or if the source has a sync that is not listed here. It needs
root, and the Python that has the tests' packages.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
COPIED = ("CMakeLists.txt", "cmake", "pyproject.toml", "src", "tests")
EVERY_STEP = {"STOKER_SOAK_SEEDS": "0"}  # of the simulated disk, and not a sample
TEST_TIMEOUT_S = 600

# A call that syncs, or a helper of ours that is named for it.
SYNC = re.compile(
    r"\b(f(data)?sync|m?sync|syncfs|\w*sync_(path|folder|file|file_range)|io_uring_prep_fsync"
    r"|mdb_env_(open|sync))\(|\{IO_SYNC|= IO_SYNC\w*,|\bO_D?SYNC\b|\bRWF_D?SYNC\b"
)
CMOCKA_FAILURE = re.compile(r"\[  FAILED  \] ([a-z]\w+)$", re.MULTILINE)
PYTEST_FAILURE = re.compile(r"^FAILED \S+::(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Test:
    target: str  # what ninja builds for it
    node: str = ""  # what pytest runs; without one, the target is a unit test


def end_to_end(file: str, name: str) -> Test:
    return Test("stoker", f"tests/e2e/test_{file}.py::test_{name}")


# A journal writes out a new file's name along with its bytes, so only this one can miss the name.
SIMULATED = Test("store_crash_test")
SHARED_FOLDER = Test("backing_folder_calls_test")
CACHE = Test("kv_crash_test")
LONE_WRITE = end_to_end("power_cuts", "a_lone_write_survives")
UNLINK = end_to_end("power_cuts", "deleted_objects_and_their_files_stay_gone")
TRACE = end_to_end("power_first_start", "all_that_the_first_start_makes_is_synced")
INDEX_COPY = end_to_end("power_copies", "the_copy_on_the_second_drive_is_synced")
BACKUP = end_to_end("power_copies", "a_backup_is_synced")
EXPORT = end_to_end("power_copies", "an_export_is_synced")
NEW_INDEX = end_to_end("power_copies", "a_repair_syncs_its_new_index")
STRAYS = end_to_end("power_copies", "a_repair_syncs_the_folder_that_it_moves_strays_to")


@dataclass(frozen=True)
class Sync:
    name: str
    test: Test
    file: str
    text: str  # occurs once in the file, white space aside
    without: str

    def span(self, source: str) -> tuple[int, int] | None:
        found = list(re.finditer(r"\s+".join(map(re.escape, self.text.split())), source))
        return found[0].span() if len(found) == 1 else None


# fmt: off
SYNCS = [
    Sync("pack data", LONE_WRITE, "disk/packer.c",
         "drive_call(packer->drive, (struct io){IO_SYNC_DATA, file->file})", "0"),
    Sync("pack folder", SIMULATED, "disk/packer.c",
         "drive_sync_folder(packer->drive, file.name)", "STATUS_OK"),
    Sync("blob data", SIMULATED, "disk/blob_file.c",
         "(struct io){IO_SYNC_DATA, blob->file.file, .finished = time_sync};"
         " drive_start(blob->file.drive, &blob->sync);",
         "(struct io){0}; io_finish(&blob->sync, 0);"),
    Sync("blob folder", SIMULATED, "disk/blob_file.c",
         "drive_sync_folder(file->drive, file->name)", "STATUS_OK"),
    Sync("compressed blob", SIMULATED, "store/recode.c", "blob_file_start_sync(file);", "(void)0;"),
    Sync("folder after unlink", UNLINK, "store/sweep.c",
         "drive_sync_folder(sweep->store->drives[file.drive].drive, file)", "0"),
    Sync("every data folder", UNLINK, "disk/drive.c",
         "drive_call(drive, (struct io){IO_SYNC, folder})", "0"),
    Sync("io_uring: every sync", LONE_WRITE, "runtime/backend_uring.c",
         "io_uring_prep_fsync(entry, io->file,", "io_uring_prep_nop(entry); (void)(0,"),
    Sync("epoll: fdatasync", LONE_WRITE, "runtime/io.c", "fdatasync(io->file)", "0"),
    Sync("epoll: fsync", UNLINK, "runtime/io.c", "fsync(io->file)", "0"),
    Sync("index commit", LONE_WRITE, "index/index.c",
         "mdb_env_open(index->environment, folder,",
         "mdb_env_open(index->environment, folder, MDB_NOSYNC |"),
    Sync("index commit's meta page", LONE_WRITE, "index/index.c",
         "mdb_env_open(index->environment, folder,",
         "mdb_env_open(index->environment, folder, MDB_NOMETASYNC |"),
    Sync("index folder", TRACE, "index/index.c", 'sync_folder(folder, ".")', "0"),
    Sync("index folder's name", TRACE, "index/index.c", 'sync_folder(folder, "..")', "0"),
    Sync("both of those", TRACE, "index/index.c", "fsync(file)", "0"),
    Sync("folders above a drive", TRACE, "disk/folder.c", "sync_path(AT_FDCWD, step.data)", "0"),
    Sync("drive folder's name", TRACE, "disk/folder.c", 'sync_path(folder->file, "..")', "0"),
    Sync("drive's subfolders", TRACE, "disk/folder.c", 'sync_path(folder->file, ".")', "0"),
    Sync("blobs' subfolders", TRACE, "disk/folder.c", "sync_path(folder->file, FOLDER_BLOBS)", "0"),
    Sync("all four of those", TRACE, "disk/folder.c", "file < 0 || fsync(file)", "file < 0"),
    Sync("label's bytes", TRACE, "disk/folder.c", "text.size || fsync(file)", "text.size"),
    Sync("label's draft name", TRACE, "disk/folder.c", "|| fsync(folder->file) ?", "?"),
    Sync("label's name", TRACE, "disk/folder.c", "|| fsync(folder->file);", ";"),
    Sync("root key's bytes", TRACE, "auth/root_key.c", "fsync(file)", "0"),
    Sync("root key's name", TRACE, "auth/root_key.c", "fsync(descriptor)", "0"),
    Sync("index copy's bytes", INDEX_COPY, "store/backup.c", "fsync(file)", "0"),
    Sync("index copy's name", INDEX_COPY, "store/backup.c", "fsync(folder)", "0"),
    Sync("index copy's folder", INDEX_COPY, "store/backup.c", "fsync(root)", "0"),
    Sync("backup's bytes", BACKUP, "cli/backup.c", "fsync(file)", "0"),
    Sync("backup's name", BACKUP, "cli/backup.c", "fsync(folder)", "0"),
    Sync("exported files", EXPORT, "repair/export.c",
         "fsync(exporter->manifest) || syncfs(exporter->root)", "0"),
    Sync("repaired index's name", NEW_INDEX, "repair/swap.c", "&& !fsync(folder->file)", ""),
    Sync("folder for strays", STRAYS, "repair/swap.c", "|| fsync(folder->file)", ""),
    Sync("cached values", CACHE, "kv/save.c",
         "drive_call(file->drive, (struct io){IO_SYNC_DATA, file->file})", "0"),
    Sync("cached values' name", CACHE, "kv/save.c",
         "drive_sync_folder(file->drive, file->name)", "0"),
    Sync("cached list", CACHE, "kv/save.c",
         "drive_call(file->drive, (struct io){IO_SYNC_DATA, saving->file.file})", "0"),
    Sync("cached list's name", CACHE, "kv/save.c",
         "drive_sync_folder(saving->file.drive, saving->file.name)", "STATUS_OK"),
    Sync("cached list's removal", CACHE, "kv/restore.c",
         "drive_sync_folder(drive, name)", "STATUS_OK"),
    Sync("shared file's bytes", SHARED_FOLDER, "backing/folder_draft.c", "fsync(file)", "0"),
    Sync("shared file's dirty pages", SHARED_FOLDER, "backing/folder_fill.c",
         "sync_file_range(fill->file, (off_t)extent.offset, (off_t)extent.size, flags)", "0"),
    Sync("shared file's name", SHARED_FOLDER, "backing/folder_write.c",
         "folder_settle(place->folder, place->depth)", "0"),
    Sync("folders above that", SHARED_FOLDER, "backing/folder_write.c",
         "folder_settle(place->folder, place->depth)", "folder_settle(place->folder, 0)"),
    Sync("shared file's removal", SHARED_FOLDER, "backing/folder_write.c",
         "folder_settle(place.folder, 0)", "0"),
    Sync("sidecar's bytes", SHARED_FOLDER, "backing/folder_meta.c", "fsync(file)", "0"),
    Sync("sidecar's name", SHARED_FOLDER, "backing/folder_meta.c",
         "folder_settle(place.folder, place.depth)", "0"),
    Sync("shared folder's id", SHARED_FOLDER, "backing/folder.c", "folder_settle(own, 1)", "0"),
    Sync("every shared folder", SHARED_FOLDER, "backing/folder_path.c", "fsync(at)", "0"),
]
# No promise rests on these, so no test could miss them.
FOR_LATENCY = [
    Sync("early flush", SIMULATED, "disk/transfer.c",
         "(struct io){IO_SYNC_DATA, file, .finished = end_flush}", ""),
]
# fmt: on


def faults_of_the_list(tree: Path) -> Iterator[str]:
    listed = SYNCS + FOR_LATENCY
    for sync in listed:
        if not sync.span((tree / "src" / sync.file).read_text()):
            yield f"src/{sync.file}: '{sync.name}' is not there exactly once, as it is listed"
    for path in sorted((tree / "src").rglob("*.c")):
        source, file = path.read_text(), str(path.relative_to(tree / "src"))
        spans = [span for sync in listed if sync.file == file and (span := sync.span(source))]
        for match in SYNC.finditer(source):
            before = source[: match.start()].split("\n")
            is_definition = not before[-1].startswith("\t")
            if not is_definition and not any(a <= match.start() < b for a, b in spans):
                yield f"src/{file}:{len(before)}: this sync is not in {Path(__file__).name}"


def execute(tree: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=tree,
        # With CI=true, a test that cannot run fails, and that shows before any sync is removed.
        env={**os.environ, **EVERY_STEP, "STOKER_BINARY": str(tree / "build/stoker"), "CI": "true"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=TEST_TIMEOUT_S,
    )


def must(done: subprocess.CompletedProcess[str], complaint: str) -> None:
    if done.returncode:
        sys.exit(f"{done.stdout}\n{complaint}")


def run_test(tree: Path, test: Test) -> subprocess.CompletedProcess[str]:
    must(execute(tree, "ninja", "-C", "build", test.target), "The scratch copy does not build.")
    if not test.node:
        return execute(tree, f"build/tests/{test.target}")
    return execute(tree, sys.executable, "-m", "pytest", "-qx", "--tb=short", test.node)


def failure_without(tree: Path, sync: Sync) -> str | None:
    """The name of the test that fails once the sync is gone."""
    path = tree / "src" / sync.file
    source = path.read_text()
    span = sync.span(source)
    assert span
    path.write_text(source[: span[0]] + sync.without + source[span[1] :])
    try:
        output = run_test(tree, sync.test).stdout
    finally:
        path.write_text(source)
    failure = (PYTEST_FAILURE if sync.test.node else CMOCKA_FAILURE).search(output)
    return failure[1] if failure else None


def count_unnoticed(tree: Path, syncs: Sequence[Sync]) -> int:
    options = "-DSTOKER_TESTS=ON", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG=-O1"
    must(execute(tree, "cmake", "-B", "build", "-G", "Ninja", *options), "CMake failed.")
    for test in dict.fromkeys(sync.test for sync in syncs):
        must(run_test(tree, test), f"{test.node or test.target} fails with every sync in place.")
    print(f"{'removed':26} {'from':24} first test to fail")
    unnoticed = 0
    for sync in syncs:
        failure = failure_without(tree, sync)
        unnoticed += not failure
        print(f"{sync.name:26} {sync.file:24} {failure or 'NONE'}", flush=True)
    return unnoticed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the syncs with one of these in their name")
    parser.add_argument("--check-list", action="store_true", help="only compare list and source")
    arguments = parser.parse_args()
    syncs = [sync for sync in SYNCS if any(word in sync.name for word in arguments.words or [""])]
    if not syncs:
        parser.error("no sync has such a name")
    if faults := list(faults_of_the_list(REPOSITORY)):
        sys.exit("\n".join(faults))
    if arguments.check_list:
        return 0

    with tempfile.TemporaryDirectory(prefix="stoker-syncs-") as folder:
        for name in COPIED:
            if (REPOSITORY / name).is_dir():
                shutil.copytree(REPOSITORY / name, Path(folder, name))
            else:
                shutil.copy(REPOSITORY / name, folder)
        unnoticed = count_unnoticed(Path(folder), syncs)
    print(f"\n{len(syncs) - unnoticed} of {len(syncs)} removals were noticed")
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())
