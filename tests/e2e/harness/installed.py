"""Makes the packages from the build under test, and uses an installed `stoker`."""

import json
import subprocess
import sys

from .environment import BINARY, REPOSITORY, TOOLS, require, unavailable
from .manual import steps_of

CHECKPOINT = "stoker bench checkpoint --object-size 3MiB --ranks 2 --prefix step-1 --json"
SAVE, RESTORE = f"{CHECKPOINT} --phases save --keep", f"{CHECKPOINT} --phases load --keep"
ADD_TRAINER = "useradd --create-home --user-group trainer"


def documented(words):
    """The one command of docs/install.md with these words."""
    (step,) = [step for step in steps_of("docs/install.md") if words in step.text]
    return step.text.strip()


def make(python, script, out):
    command = [python, REPOSITORY / "packaging" / script, BINARY.parent, out]
    subprocess.run(command, check=True)
    (made,) = out.iterdir()
    return made


def make_deb(out):
    require("dpkg-shlibdeps")
    return make(sys.executable, "make_deb.py", out)


def make_wheel(out):
    require("dpkg-query")
    if not (TOOLS / "wheel/installed").exists():
        unavailable("needs auditwheel: run scripts/install-tools wheel")
    return make(TOOLS / "wheel/bin/python", "make_wheel.py", out)


def give_trainer_a_key(root):
    create = documented("key create").removeprefix("sudo -u stoker")
    key = json.loads(root.run(f"{create} --json", "stoker"))
    profile = "[default]\naws_access_key_id={access_key}\naws_secret_access_key={secret_key}\n"
    root.run("mkdir .aws; cat >.aws/credentials", "trainer", input=profile.format(**key))
