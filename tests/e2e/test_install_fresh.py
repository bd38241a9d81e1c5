"""Installs in a Debian 12 that has only make and git. Each test downloads, and two compile."""

import json
import re
import subprocess

import pytest

from harness import REPOSITORY, wait_until
from harness.installed import (
    ADD_TRAINER,
    RESTORE,
    SAVE,
    documented,
    give_trainer_a_key,
    make_deb,
    make_wheel,
)
from harness.roots import boot, fresh_debian

pytestmark = [pytest.mark.soak, pytest.mark.timeout(0)]
APT = "apt-get -qq -y --no-install-recommends"


@pytest.fixture
def root(tmp_path):
    """With the checkout's last commit in /srv/stoker."""
    with fresh_debian(tmp_path) as made:
        subprocess.run(["git", "clone", "-q", REPOSITORY, tmp_path / "root/srv/stoker"], check=True)
        made.run(ADD_TRAINER)
        yield made


def save_and_restore(root, folder):
    path = f"PATH={folder}:$PATH;"
    serve = f"{path} echo $$ >pid; exec stoker serve data --listen 127.0.0.1:0"
    for phase in SAVE, RESTORE:
        server, _ = root.start(serve, "trainer", until="is serving")
        root.run(f"{path} {phase}", "trainer")
        read = "import stoker; print(next(stoker.Client().list('s3://stoker-bench/')).url)"
        assert "s3://stoker-bench/step-1" in root.run(f"{folder}/python", "trainer", input=read)
        root.run("kill $(<pid)", "trainer")
        assert server.wait() == 0


def test_make_serves_packages_and_installs(root):
    serve = "cd /srv/stoker; STOKER_LISTEN=127.0.0.1:0 make serve"
    _, line = root.start(serve, "root", until="  curl ")
    assert re.fullmatch(r"(200 .*\n){2}", root.run(f". /srv/stoker/data/root-key.env; {line}"))

    root.run(f"cd /srv/stoker; {documented('make package')}; ls dist/*.deb dist/*.whl")
    root.run(f"{APT} install sudo; cd /srv/stoker; {documented('make install')}")
    root.run("cc /srv/stoker/examples/round_trip.c $(pkg-config --cflags --libs stoker)")
    root.run("stoker status; ./a.out s3://demo/trip")


def test_pip_installs_the_wheel_and_then_from_git(root, tmp_path_factory):
    root.run(f"{APT} update; {APT} install python3-venv ca-certificates")
    wheel = make_wheel(tmp_path_factory.mktemp("dist"))
    root.run("mkdir dist", "trainer")
    root.put(wheel, f"/home/trainer/dist/{wheel.name}")
    root.run(f"python3 -m venv wheel; wheel/bin/{documented('.whl')}", "trainer")
    save_and_restore(root, "wheel/bin")

    root.run("chown -R trainer /srv/stoker; rm -r /home/trainer/data")
    install = "python3 -m venv git; REPOSITORY_URL=file:///srv/stoker;"
    install += f"git/bin/{documented('git+')}"
    advice = re.search(r"apt-get (install .*)", root.run(install, "trainer", status=1))
    root.run(f"{APT} {advice[1]}")
    root.run(install, "trainer")
    save_and_restore(root, "git/bin")


def test_the_service_under_systemd_from_installation_to_purge(root, tmp_path, tmp_path_factory):
    deb = make_deb(tmp_path_factory.mktemp("dist"))
    root.run("mkdir dist; echo 'APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/yes")
    root.put(deb, f"dist/{deb.name}")
    root.put(REPOSITORY / "examples/round_trip.c", "/srv/round_trip.c")
    root.run(f"{APT} update; {APT} install systemd-sysv sudo gcc libc6-dev")
    root.run("apt-get --download-only install ./dist/*.deb")
    with boot(tmp_path) as host:

        def administer(command):
            return json.loads(host.run(f"sudo -u stoker stoker {command} --json"))

        def property_of(name):
            return host.run(f"systemctl show --value -p {name} stoker").strip()

        # nspawn makes up a boot id, which a service with a /proc of its own does not see.
        host.run("umount /proc/sys/kernel/random/boot_id")
        host.run(documented("apt install"))
        host.run(documented("stoker status"))
        assert host.run("systemd-analyze verify --man=no stoker.service") == ""
        host.run("systemd-analyze security --threshold=25 stoker.service")
        assert property_of("UnitFileState") == "enabled"
        assert administer("status")["io"] == "uring"
        process = host.run(f"cat /proc/{property_of('MainPID')}/{{status,limits}}")
        assert re.search(r"CapBnd:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2", process, re.DOTALL)
        assert int(re.search(r"Max open files +(\d+)", process)[1]) >= 16384

        for words in "install -d", "sed -i", "systemctl restart":
            host.run(documented(words))
        host.run("install -d -o stoker -g stoker /lustre/runs")
        administer("bucket set runs backing=/lustre/runs")
        give_trainer_a_key(host)
        host.run(f"{SAVE}; cc /srv/round_trip.c -lstoker", "trainer")
        assert " 0 over S3" in host.run("./a.out s3://runs/trip", "trainer")
        administer("flush s3://runs")
        assert host.run("wc -c </lustre/runs/trip", "trainer") == f"{16 << 20}\n"

        host.run("echo 'local = /run/stoker/door' >>/etc/stoker/stoker.ini")
        before = property_of("MainPID")
        host.run("dpkg -i dist/*.deb; systemctl reload stoker")  # an upgrade
        assert property_of("MainPID") not in (before, "0")
        assert len(administer("status")["drives"]) == 2
        assert " 0 over S3" in host.run("test -S /run/stoker/door; ./a.out s3://runs/2", "trainer")
        host.run("systemctl kill --signal=KILL stoker")
        wait_until(lambda: (property_of("NRestarts"), property_of("SubState")) == ("1", "running"))
        host.run(RESTORE, "trainer")
        log = host.run(documented("journalctl"))
        assert "is serving" in log and not re.search("warning:|error:", log), log

        host.run("echo 'memmory = 1GiB' >>/etc/stoker/stoker.ini")
        host.run("systemctl restart stoker", status=1)
        assert property_of("ActiveState") == "failed"
        host.run("sed -i '$d' /etc/stoker/stoker.ini; systemctl start stoker")

        host.run(f"cp /usr/bin/stoker /srv/old; {documented('apt purge')}; test ! -e /etc/stoker")
        assert property_of("MainPID") == "0"
        host.run("/srv/old check /var/lib/stoker/data; /srv/old check /mnt/*/stoker", "stoker")
