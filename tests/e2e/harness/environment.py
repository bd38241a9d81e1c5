"""What the tests need from the machine, and what they must not see of it."""

import ctypes
import importlib.util
import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
TOOLS = REPOSITORY / ".tools"  # filled by scripts/install-tools
BINARY = Path(os.environ.get("STOKER_BINARY", REPOSITORY / "build/stoker")).resolve()

CLIENT_PREFIXES = ("AWS_", "RCLONE_", "RUNAI_", "S3_", "FSSPEC_", "STOKER_", "XDG_", "BOTO_")
CA_BUNDLES = ("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")
SYS_IO_URING_SETUP = 425  # the same on every architecture


def isolate(patch, home):
    """Hide the user's proxies, credentials and settings from this process and its children."""
    for name in list(os.environ):
        if name.startswith(CLIENT_PREFIXES) or name in CA_BUNDLES or "_proxy" in name.lower():
            patch.delenv(name)
    patch.setenv("PATH", str(TOOLS / "bin"), prepend=os.pathsep)
    patch.setenv("HOME", str(home))
    for kind in ("CONFIG", "CACHE", "DATA", "STATE"):
        patch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("HF_HUB_OFFLINE", "1")
    # PyTorch's threads spin while they wait for one that another test keeps from its core.
    for library in ("OMP", "OPENBLAS"):
        patch.setenv(f"{library}_NUM_THREADS", "1")
    patch.setenv("UBSAN_OPTIONS", os.environ.get("UBSAN_OPTIONS", "print_stacktrace=1"))


def unavailable(reason):
    """Skip the test for a user. Under CI=true fail it, so that no test goes quietly unrun."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def require(program=None, *, module=None, root=False):
    """Go on only as root, with `module` or with `program`. Returns the module or the path."""
    if root and os.geteuid() != 0:
        unavailable("needs root")
    path = program and (shutil.which(program) or unavailable(f"needs the program {program}"))
    if not module:
        return path
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        unavailable(f"needs the Python module {module}")
    return importlib.import_module(module)


def require_model(name="resnet-50", tool="model"):
    """The folder of a pretrained model."""
    folder = TOOLS / name
    if not (folder / "model.safetensors").exists():
        unavailable(f"needs the pretrained {name}: run scripts/install-tools python {tool}")
    return folder


def require_io_uring():
    libc = ctypes.CDLL(None, use_errno=True)
    ring = libc.syscall(SYS_IO_URING_SETUP, 1, ctypes.create_string_buffer(120))
    if ring < 0:
        unavailable(f"needs io_uring: {os.strerror(ctypes.get_errno())}")
    os.close(ring)


def with_changes(changes):
    """This process's environment with `changes`. A value of None removes the variable."""
    merged = {**os.environ, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}
