"""Packs a finished build as a .deb: make_deb.py BUILD OUT."""

import email.utils
import gzip
import hashlib
import os
import shutil
import string
import sys
import tempfile
import time
from pathlib import Path

import completion
from built import REPOSITORY, compiled_in, install, notice, output
from commands import read_commands
from man_page import man_page

HERE = REPOSITORY / "packaging"
MAINTAINER = "Stoker <stoker@stoker.invalid>"  # the format demands an address
TIME = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
COPIED = {
    "stoker.ini": "etc/stoker/stoker.ini",
    "stoker.service": "lib/systemd/system/stoker.service",
}


def put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text.encode()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def add_help(share: Path, program: Path, version: str) -> None:
    commands = list(read_commands(program))
    date = time.strftime("%Y-%m-%d", time.gmtime(TIME))
    put(share / "man/man1/stoker.1.gz", man_page(commands, version, date))
    put(share / "bash-completion/completions/stoker", completion.bash(commands))
    put(share / "zsh/vendor-completions/_stoker", completion.zsh(commands))
    put(share / "fish/vendor_completions.d/stoker.fish", completion.fish(commands))


def add_documents(folder: Path, build: Path, version: str) -> None:
    shutil.copytree(REPOSITORY / "docs", folder / "docs")
    shutil.copy(REPOSITORY / "README.md", folder)
    own = "Stoker's repository states no licence, so this package states none.\n"
    others = [f"\nThe program includes {name}. {notice(name)}" for name in compiled_in(build)]
    put(folder / "copyright", own + "".join(others))
    put(
        folder / "changelog.gz",
        f"stoker ({version}) unstable; urgency=medium\n\n"
        "  * Built from the repository, whose history lists the changes.\n\n"
        f" -- {MAINTAINER}  {email.utils.formatdate(TIME).replace('-0000', '+0000')}\n",
    )


def libraries_needed(root: Path) -> str:
    put(root.parent / "control", "")  # dpkg-shlibdeps insists on a debian/control
    programs = root / "usr/bin/stoker", next(root.glob("usr/**/libstoker.so.*.*"))
    found = output("dpkg-shlibdeps", "-O", *programs, cwd=root.parents[1])
    return found.partition("=")[2]


def add_control(root: Path, **fields: str) -> None:
    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    fields["kibibytes"] = str(sum(path.stat().st_size // 1024 + 1 for path in files))
    folder = shutil.copytree(HERE / "debian", root / "DEBIAN")
    fields["libraries"] = libraries_needed(root)
    for path in (folder / "control", folder / "shlibs"):
        put(path, string.Template(path.read_text()).substitute(fields))
    sums = [
        f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n"
        for path in files
        if not path.is_relative_to(root / "etc")
    ]
    put(folder / "md5sums", "".join(sums))


def settle_modes(root: Path) -> None:
    """Whatever the umask of the checkout was."""
    for path in (root, *root.rglob("*")):
        runs = path.parent.name == "bin" or path.name in ("postinst", "prerm", "postrm")
        if not path.is_symlink():
            path.chmod(0o755 if runs or path.is_dir() else 0o644)


def make_deb(build: Path, out: Path, scratch: Path) -> Path:
    root = scratch / "debian/stoker"
    version = output(build / "stoker", "--version").split()[1]
    architecture = output("dpkg", "--print-architecture")
    for component in ("program", "library"):
        install(build, component, root / "usr")
    for name, place in COPIED.items():
        put(root / place, (HERE / name).read_text())
    add_help(root / "usr/share", build / "stoker", version)
    add_documents(root / "usr/share/doc/stoker", build, version)
    add_control(root, version=version, architecture=architecture, maintainer=MAINTAINER)
    settle_modes(root)

    out.mkdir(parents=True, exist_ok=True)
    for old in out.glob("stoker_*.deb"):
        old.unlink()
    package = out / f"stoker_{version}_{architecture}.deb"
    output("dpkg-deb", "--root-owner-group", "-Zxz", "-z3", "--build", root, package)
    return package


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(make_deb(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(temporary)))
