"""The .deb and the wheel, made from the build under test and installed in a copy of this machine.

test_install_fresh.py has the slow cases: an empty Debian, a running systemd, pip from git.
"""

import configparser
import gzip
import json
import re
import subprocess
import sys
import zipfile

import pytest

from harness import REPOSITORY, require, run_stoker
from harness.environment import with_changes
from harness.installed import ADD_TRAINER, RESTORE, SAVE, give_trainer_a_key, make_deb, make_wheel
from harness.roots import copy_of_this_machine

pytestmark = pytest.mark.unsanitized
with_deb = pytest.mark.xdist_group("deb")

TRAINING = """
import sys, torch, stoker
import torch.distributed.checkpoint as dcp
assert stoker.__file__.startswith("/home/trainer/venv/")
saved = {"weight": torch.randn(700, 1025), "step": torch.tensor(7)}
dcp.save(saved, storage_writer=stoker.StorageWriter("s3://runs/llama/step-7"))
loaded = {name: torch.zeros_like(tensor) for name, tensor in saved.items()}
dcp.load(loaded, storage_reader=stoker.StorageReader(stoker.latest_checkpoint("s3://runs/llama")))
assert all(torch.equal(saved[name], loaded[name]) for name in saved)
with stoker.Client("https://localhost:9443", local=False, access_key="a", secret_key="b") as other:
    try:
        other.read("s3://runs/key")
    except stoker.DeniedError:
        print("restored, and trusted the other server")
"""


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return make_deb(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def unpacked(deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["dpkg-deb", "--extract", deb, folder], check=True)
    return folder


@pytest.fixture
def root(tmp_path):
    """The checkout is out of sight, and the tests' Python is in /opt/python."""
    for name in ("empty", "drive"):
        (tmp_path / name).mkdir()
    mounts = {REPOSITORY: tmp_path / "empty", "/opt/python": sys.prefix}
    mounts["/mnt/drive"] = tmp_path / "drive"
    with copy_of_this_machine(tmp_path, mounts) as made:
        made.run(f"userdel --force trainer 2>/dev/null || true; {ADD_TRAINER}")
        made.run("chown trainer /mnt/drive")
        yield made


def version():
    return run_stoker("--version").stdout.split()[1]


@with_deb
def test_the_deb_serves_a_checkpoint_and_its_purge_keeps_the_data(deb, root):
    assert deb.name.startswith(f"stoker_{version()}_")
    root.put(deb, "/tmp/stoker.deb")
    root.put(REPOSITORY / "examples/round_trip.c", "/tmp/round_trip.c")
    dpkg = "dpkg --no-triggers --force-unsafe-io"  # man-db's trigger is slow
    root.run(f"rm -rf /etc/stoker /var/lib/stoker; {dpkg} --force-confmiss -i /tmp/stoker.deb")
    assert root.run("dpkg --verify stoker") == ""

    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read_string(root.run("cat /etc/systemd/system/multi-user.target.wants/stoker.service"))
    service = f"echo $$ >/tmp/pid; exec {unit['Service']['ExecStart']}", unit["Service"]["User"]
    server, _ = root.start(*service, until="is serving")
    assert "sudo -u stoker" in root.run("stoker status", status=1)
    assert json.loads(root.run("stoker status --json", "stoker"))["version"] == version()
    give_trainer_a_key(root)
    root.run(SAVE, "trainer")
    root.run("kill $(</tmp/pid)")
    assert server.wait() == 0

    root.run(f"{dpkg} --purge stoker; test ! -e /etc/stoker -a ! -e /usr/bin/stoker")
    root.run(f"test ! -L /etc/systemd/system/*.wants/stoker.service; {dpkg} -i /tmp/stoker.deb")
    root.start(*service, until="is serving")
    assert json.loads(root.run(RESTORE, "trainer"))["load"]["bytes"] == 6 << 20
    root.run("cc /tmp/round_trip.c $(pkg-config --cflags --libs stoker)", "trainer")
    assert " 0 over S3" in root.run("./a.out s3://stoker-bench/trip", "trainer")


def test_the_wheel_serves_a_checkpoint_without_the_libraries_it_was_built_with(
    root, certificate, tmp_path_factory
):
    wheel = make_wheel(tmp_path_factory.mktemp("dist"))
    assert re.fullmatch(rf"stoker-{version()}-py3-none-manylinux_2_\d+_\w+\.whl", wheel.name)
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {"stoker/py.typed", "stoker/bundled-licenses/liblmdb0.txt"} <= names
    root.put(wheel, f"/tmp/{wheel.name}")
    for file, name in (certificate.cert, "cert"), (certificate.key, "key"), (certificate.ca, "ca"):
        root.put(file, f"/tmp/{name}")
    # The authorities move to where Red Hat keeps them.
    root.run("""
        rm /usr/lib/*/lib{curl,uring,lmdb,isal,jansson,inih,expat,ssl,crypto,gnutls}.so*
        rm -r /etc/ssl; mkdir -p /etc/pki/tls/certs; cp /tmp/ca /etc/pki/tls/certs/ca-bundle.crt
    """)
    root.run(
        "/opt/python/bin/python -m venv --system-site-packages --without-pip venv;"
        "venv/bin/python -m pip install --no-index --no-compile /tmp/*.whl",
        "trainer",
    )
    serve = "exec venv/bin/stoker serve --memory 64MiB /mnt/drive"
    root.start(f"{serve}/one", "trainer", until="is serving")
    tls = "--listen 127.0.0.1:9443 --tls-cert /tmp/cert --tls-key /tmp/key"
    root.start(f"HOME=/none {serve}/two {tls}", "trainer", until="is serving")
    root.run("mkdir shared; venv/bin/stoker bucket set runs backing=$PWD/shared", "trainer")
    root.run("venv/bin/stoker unheard-of", "trainer", status=2)
    assert "restored" in root.run("OMP_NUM_THREADS=1 venv/bin/python", "trainer", input=TRAINING)


def test_pip_names_the_libraries_that_are_missing(tmp_path):
    require(module="scikit_build_core")
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-index", REPOSITORY]
    env = with_changes({"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": None})
    done = subprocess.run(pip, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode != 0
    assert re.search("apt-get install libssl-dev liburing-dev .* libinih-dev", done.stderr)


@with_deb
def test_the_man_page_has_every_line_of_the_help(unpacked):
    page = gzip.decompress((unpacked / "usr/share/man/man1/stoker.1.gz").read_bytes()).decode()
    page = re.sub(r"\\f[BIR]|\\&|^\.\w+", " ", page, flags=re.MULTILINE)
    page = " ".join(page.replace(r"\-", "-").replace(r"\(ga", "`").replace(r"\e", "\\").split())
    for command in [], ["serve"], ["key", "create"], ["bucket", "set"], ["bench"], ["plan"]:
        for line in run_stoker(*command, "--help").stdout.partition(" ")[2].splitlines():
            assert " ".join(line.split()) in page


@with_deb
def test_the_example_settings_are_all_known(unpacked):
    names = re.findall(r"^#?([\w-]+) = ", (unpacked / "etc/stoker/stoker.ini").read_text(), re.M)
    known = re.findall(r"^  --([\w-]+)", run_stoker("serve", "--help").stdout, re.MULTILINE)
    assert "tls-cert" in names and set(names) <= set(known)


COMPLETERS = {
    "bash": """. bash-completion/completions/stoker; read -ra COMP_WORDS <<<"$LINE."
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[-1]=${COMP_WORDS[-1]%.}
        _stoker; echo "${COMPREPLY[@]}" """,
    "zsh": """words=(${=:-$LINE.}); CURRENT=$#words; words[-1]=${words[-1]%.}
        compadd() { shift; print -r -- ${(M)@:#$words[-1]*} }; . zsh/vendor-completions/_stoker""",
    "fish": "source fish/vendor_completions.d/stoker.fish; complete -C $LINE | cut -f1",
}


@with_deb
@pytest.mark.parametrize(
    "shell", ["bash", *(pytest.param(name, marks=pytest.mark.soak) for name in ("zsh", "fish"))]
)
def test_completion_offers_commands_options_and_values(unpacked, shell):
    for line, offered in {
        "stoker che": "check checkpoint",
        "stoker key cr": "create",
        "stoker key create list --cl": "--class",
        "stoker serve data --tls": "--tls-cert --tls-key",
        "stoker serve --io ": "auto epoll uring",
        "stoker serve --memory ": "",
        "stoker bench k": "kv",
        "stoker bench kv --b": "--block-size --bucket",
    }.items():
        command, env = [require(shell), "-c", COMPLETERS[shell]], with_changes({"LINE": line})
        printed = subprocess.check_output(command, cwd=unpacked / "usr/share", env=env, text=True)
        assert sorted(printed.split()) == offered.split(), line
