"""The path to the GPU, as far as it goes without one. tests/unit/device has the rest."""

import re
import subprocess
import sys

import pytest

from harness import BINARY, REPOSITORY, require, unavailable
from harness.environment import TOOLS, with_changes

GPU_CHECK = REPOSITORY / "scripts/gpu_check.py"


def run(*command, **options):
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


@pytest.fixture
def nvidia():
    folder = TOOLS / "nvidia/nvidia/cu13"
    if not folder.is_dir():
        unavailable("needs NVIDIA's headers: run scripts/install-tools python nvidia")
    return folder


def compile_declarations(nvidia, client):
    folders = [client, REPOSITORY / "src", REPOSITORY / "tests", nvidia / "include"]
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-fsyntax-only", *(f"-I{one}" for one in folders)]
    return run(require("cc"), *flags, "-xc", REPOSITORY / "tests/cuda/declarations.h")


def test_the_declarations_agree_with_nvidias_headers(nvidia):
    done = compile_declarations(nvidia, REPOSITORY / "client")
    assert done.returncode == 0, done.stdout


def test_a_wrong_declaration_is_caught(nvidia, tmp_path):
    mistakes = {
        "the symbol of cuMemFree": ('cuMemFree, "_v2"', 'cuMemFree, ""'),
        "the type of cuInit": ('"", unsigned flags)', '"", long flags)'),
        "the type of cuFileRead": ("off_t buffer_offset", "int buffer_offset"),
        "CU_STREAM_NON_BLOCKING": ("NON_BLOCKING, 1", "NON_BLOCKING, 2"),
        "struct cufile_properties": ("rest[6]", "rest[4]"),
    }
    text = (REPOSITORY / "client/device/nvidia.h").read_text()
    for right, wrong in mistakes.values():
        text = text.replace(right, wrong)
    (tmp_path / "device").mkdir()
    (tmp_path / "device/nvidia.h").write_text(text)
    errors = re.findall(r"error: .*", compile_declarations(nvidia, tmp_path).stdout)
    assert [name for name in mistakes if not any(name in error for error in errors)] == []


def test_the_real_cufile_has_every_function_that_is_looked_up(nvidia):
    wanted = re.findall(r"X\((cuFile\w+),", (REPOSITORY / "client/device/nvidia.h").read_text())
    exported = run(require("nm"), "-D", "--defined-only", nvidia / "lib/libcufile.so.0").stdout
    assert "cuFileRead" in wanted and set(wanted) <= set(re.findall(r" T (\w+)", exported))


def test_gpu_memory_works_through_the_public_api_on_the_stand_ins(start_server, tmp_path):
    program = BINARY.parent / "tests/device_with_server"
    if not program.exists():
        unavailable("needs a build with -DSTOKER_TESTS=ON, such as build-sanitize")
    server = start_server("--memory", "128MiB")
    environment = with_changes(server.client_environment() | {"TMPDIR": tmp_path})
    done = run(program, server.new_bucket(), server.drives[0], env=environment)
    assert done.returncode == 0, done.stdout


def test_without_a_gpu_the_check_says_so_in_one_line():
    done = run(sys.executable, GPU_CHECK, env=with_changes({"CUDA_VISIBLE_DEVICES": ""}))
    assert done.returncode == 1 and re.fullmatch(r"gpu-check: no GPU: .*\n", done.stdout)


@pytest.mark.soak
def test_the_whole_check_rehearses_without_a_gpu(tmp_path):
    done = run(sys.executable, GPU_CHECK, "--stand-in", "--gib=0.05", "--dir", tmp_path)
    assert done.returncode == 0 and "Stoker over S3: " in done.stdout, done.stdout
    assert list(tmp_path.iterdir()) == []
