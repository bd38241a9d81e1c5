"""File system roots to install into, each in namespaces that leave this machine as it was."""

import os
import shutil
import subprocess
from pathlib import Path

from .environment import CA_BUNDLES, TOOLS, require, unavailable
from .support import wait_until

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# How this machine reaches its package registries, read before the tests are isolated.
NETWORK_FILES = ("etc/hosts", "etc/resolv.conf", "etc/pip.conf", "usr/local/share/ca-certificates")
NETWORK_VARIABLES = {
    name: value
    for name, value in os.environ.items()
    if name in CA_BUNDLES or name.lower().endswith(("_proxy", "index_url"))
}

# Runs in a folder with `root` in it. It then waits as process 1, with which all others end.
HOLD = """
    mount -t proc proc root/proc
    mount --rbind /dev root/dev
    mount -t tmpfs -o mode=755 tmpfs root/run
    mount -t tmpfs tmpfs root/tmp
    cd root && pivot_root . . && umount -l . && cd /
    echo ready
    read -r _
"""
OVERLAY = """
    mkdir root changes
    mount -t tmpfs tmpfs changes
    mkdir changes/upper changes/work
    mount -t overlay -o lowerdir=/,upperdir=changes/upper,workdir=changes/work overlay root
    ip link set lo up
"""


class Root:
    """`process` has one child, which is process 1 of the root."""

    def __init__(self, process, variables=None):
        self.process, self.variables = process, variables or {}

    def command(self, script, user="root"):
        pid = self.process.pid
        first = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1]
        home = {"root": "/root", "stoker": "/var/lib/stoker"}.get(user, f"/home/{user}")
        variables = {"PATH": PATH, "HOME": home, "DEBIAN_FRONTEND": "noninteractive"}
        words = ["nsenter", f"--target={first}", "--all", "--root", "--wd", "env", "-i"]
        words += [f"{name}={value}" for name, value in (variables | self.variables).items()]
        words += ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        return [*words, "bash", "-euo", "pipefail", "-c", f"cd; {script}"]

    def run(self, script, user="root", status=0, **options):
        """All that the script printed."""
        options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options.setdefault("input", "")
        done = subprocess.run(self.command(script, user), **options)
        assert done.returncode == status, done.stdout[-8000:]
        return done.stdout

    def start(self, script, user, until):
        """Leaves it running, once it has printed a line with `until` in it."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        process = subprocess.Popen(self.command(script, user), text=True, **streams)
        printed = []
        for line in process.stdout:
            if until in line:
                return process, line
            printed.append(line)
        raise AssertionError(f"ended with status {process.wait()}: {''.join(printed[-50:])}")

    def put(self, file, place):
        with open(file, "rb") as content:
            subprocess.run(self.command(f"cat >{place}"), stdin=content, check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.stdin.close() if self.process.stdin else self.process.terminate()


def hold(folder, script, *namespaces, variables=None):
    require("unshare", root=True)
    command = ["unshare", "--mount", "--pid", "--kill-child", *namespaces]
    process = subprocess.Popen(
        [*command, "bash", "-ec", script + HOLD],
        cwd=folder,
        env={"PATH": PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    if not process.stdout.readline():
        process.communicate()
        unavailable("needs to make namespaces and mount an overlay")
    return Root(process, variables)


def copy_of_this_machine(folder, mounts):
    """With no network, and its changes in RAM. `mounts` maps places in it to folders here."""
    binds = [
        f"mkdir -p 'root{to}'; mount --bind '{source}' 'root{to}'\n"
        for to, source in mounts.items()
    ]
    return hold(folder, OVERLAY + "".join(binds), "--net")


def fresh_debian(folder):
    """A minimal Debian 12 with make and git, in folder/root. The first is kept to copy from."""
    kept = TOOLS / "bookworm"
    if not kept.exists():
        made = kept.with_suffix(".new")
        shutil.rmtree(made, ignore_errors=True)
        command = [require("debootstrap", root=True), "--variant=minbase", "--include=make,git"]
        env = {"PATH": PATH, **NETWORK_VARIABLES}
        subprocess.run(["unshare", "--mount", *command, "bookworm", made], env=env, check=True)
        made.rename(kept)
    subprocess.run(["cp", "-a", kept, folder / "root"], check=True)
    present = [name for name in NETWORK_FILES if Path("/", name).exists()]
    subprocess.run(["cp", "-rL", "--parents", *present, folder / "root"], cwd="/", check=True)
    return hold(folder, "mount --bind root root", variables=NETWORK_VARIABLES)


def boot(folder):
    """Starts the systemd in folder/root, with no network."""
    command = [require("systemd-nspawn"), "--boot", "--register=no", "--keep-unit", "--quiet"]
    command += ["--private-network", "--link-journal=no", "--console=passive"]
    root = Root(subprocess.Popen([*command, "--directory", folder / "root"]))

    def has_booted():
        assert root.process.poll() is None
        try:
            command = root.command("test $(</proc/1/comm) = systemd; systemctl is-system-running")
        except IndexError:
            return False
        return subprocess.run(command, capture_output=True).stdout in (b"running\n", b"degraded\n")

    wait_until(has_booted, "systemd", timeout_s=300)
    return root
