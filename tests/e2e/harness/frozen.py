"""A store from tests/fixtures: packing it, unpacking it anywhere, and asking what it holds."""

import contextlib
import hashlib
import json
import os
import re
import tarfile
from pathlib import Path
from urllib.parse import quote

from .checkpoints import Checkpoints
from .environment import REPOSITORY
from .faults import MIB, succeeded
from .proxy import Proxy
from .server import ACCESS_KEY, SECRET_KEY, Server, run_stoker
from .stopped import manifest, rewrite_row
from .stored_kinds import read_index
from .support import wait_until

FIXTURES = REPOSITORY / "tests/fixtures"
# A backing folder needs a whole path. This one is right wherever the server is started.
HERE = "/proc/self/cwd"
INDEXES = ("drive0/index/data.mdb", "drive1/index-copy/data.mdb", "backup")
TABLE_BUCKETS = 1
ATTRIBUTE = "user.stoker"
PAX_ATTRIBUTE = f"SCHILY.xattr.{ATTRIBUTE}"
PASSING_HEADERS = {"date", "server", "connection", "server-timing", "x-amz-request-id"}


def digest(data):
    return hashlib.sha256(data).hexdigest()


def pack(folder, archive):
    with tarfile.open(archive, "w:xz", format=tarfile.PAX_FORMAT, preset=9) as tar:
        for path in sorted(folder.rglob("*")):
            about, member = path.stat(), tarfile.TarInfo(str(path.relative_to(folder)))
            member.mode = about.st_mode & 0o777
            if path.is_dir():
                member.type = tarfile.DIRTYPE
                tar.addfile(member)
                continue
            member.size = about.st_size
            member.pax_headers = {"mtime": "{}.{:09}".format(*divmod(about.st_mtime_ns, 10**9))}
            if ATTRIBUTE in os.listxattr(path):
                value = os.getxattr(path, ATTRIBUTE)
                member.pax_headers[PAX_ATTRIBUTE] = value.decode(errors="surrogateescape")
            with path.open("rb") as file:
                tar.addfile(member, file)


def write_sidecar(path, record):
    root = next(folder for folder in path.parents if folder.parent.name == "shared")
    about = path.stat()
    seconds, nanoseconds = divmod(about.st_mtime_ns, 10**9)
    name = f"{about.st_ino:x}-{about.st_size:x}-{seconds:x}.{nanoseconds:x}"
    folder = root / f".stoker/meta/{about.st_ino & 255:02x}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(record)


def unpack(archive, folder):
    """With holes for zeros, and with each sidecar named for its file's new inode."""
    sidecars, files = {}, {}
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive, "r:xz") as tar:
        for member in tar:
            path = folder / member.name
            if member.isdir():
                path.mkdir(parents=True)
                continue
            source = tar.extractfile(member)
            if "/.stoker/meta/" in member.name:
                sidecars[path.name.partition("-")[2]] = source.read()
                continue
            with path.open("wb") as file:
                while piece := source.read(MIB):
                    file.seek(len(piece), 1) if piece == bytes(len(piece)) else file.write(piece)
                file.truncate()
            path.chmod(member.mode)
            seconds, nanoseconds = map(int, member.pax_headers["mtime"].split("."))
            os.utime(path, ns=(seconds * 10**9 + nanoseconds,) * 2)
            files[f"{member.size:x}-{seconds:x}.{nanoseconds:x}"] = path
            if value := member.pax_headers.get(PAX_ATTRIBUTE):
                record = value.encode(errors="surrogateescape")
                try:
                    os.setxattr(path, ATTRIBUTE, record)
                except OSError:
                    write_sidecar(path, record)
    for name, record in sidecars.items():
        write_sidecar(files[name], record)


def as_data(element):
    """An XML element as dictionaries of lists."""
    members = {}
    for child in element:
        members.setdefault(child.tag, []).append(as_data(child))
    return members or element.text


class Named(Checkpoints):
    """A bucket by its name."""

    def __init__(self, server, name):
        self.server, self.name = server, name

    def read(self, target, **headers):
        return as_data(succeeded(self.call("GET", target, headers)).xml)

    def describe(self):
        return json.loads(succeeded(self.server.raw().request("GET", self.admin("buckets"))).body)

    def admin(self, call):
        return f"/_stoker/{call}/{self.name}"

    def observe_object(self, key):
        target = quote(key)
        response = succeeded(self.call("GET", target, {"x-amz-checksum-mode": "ENABLED"}))
        headers = {name.lower(): value for name, value in response.headers.items()}
        seen = {name: headers[name] for name in headers.keys() - PASSING_HEADERS}
        if "x-amz-tagging-count" in seen:
            seen["tags"] = self.read(f"{target}?tagging")
        if re.search(r'-(?!1")\d+"', seen["etag"]):
            asked = {"x-amz-object-attributes": "ObjectParts,Checksum"}
            seen["parts"] = self.read(f"{target}?attributes", **asked)
        if key == "foreign":  # no stamp gives it one, so its ETag comes from its inode
            del seen["etag"]
        return seen | {"sha256": digest(response.body)}

    def observe(self):
        about = self.describe()
        settings = about["settings"]
        settings.pop("endpoint", None)
        # A backing store's own ETags and times are not stored here.
        fields = ("Size",) if "backing" in settings else ("Size", "ETag", "LastModified")
        listing = self.read("?list-type=2").get("Contents", [])
        seen = {"created": about["created"], "settings": settings}
        seen["listing"] = [[one[field] for field in ("Key", *fields)] for one in listing]
        seen["objects"] = {one["Key"][0]: self.observe_object(one["Key"][0]) for one in listing}
        seen["uploads"] = [[key, self.read(upload)] for key, upload in self.uploads().items()]
        if (rules := self.call("GET", "?lifecycle")).status != 404:
            seen["lifecycle"] = as_data(succeeded(rules).xml)
        if "keep-checkpoints" in settings:
            seen["checkpoints"] = list(self.described().values())
        return seen


class Frozen:
    """The store in `folder`, whose bucket `over-s3` reaches the store `far` through `proxy`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.drives = [self.folder / "drive0", self.folder / "drive1"]
        self.proxy = Proxy(None)
        self.proxy.refuse()
        self.server = None
        flags = ("--memory", "32MiB", "--disk", "96MiB", "--threads", "1", "--scrub-rate", "off")
        self.far = Server(self.folder.parent, *flags, drives=[self.folder / "far"])
        for path in (self.folder / name for name in INDEXES):
            if path.exists():
                self.readdress(path)

    def readdress(self, index):
        old = read_index(index)["buckets"][b"over-s3"]
        new = re.sub(rb"http://127\.0\.0\.1:\d{5}", self.proxy.endpoint.encode(), old)
        assert len(new) == len(old) and self.proxy.endpoint.encode() in new
        rewrite_row(index, TABLE_BUCKETS, b"over-s3", old, new)

    def start(self, *flags):
        """With the store's own settings file and root key, and no backing store within reach."""
        if (self.folder / "shared").exists():
            (self.folder / "shared").rename(self.folder / "unmounted")
        self.proxy.refuse()
        self.server = Server(
            self.folder.parent,
            *("--config", "stoker.ini", *flags),
            drives=[],
            env={"STOKER_ACCESS_KEY": None, "STOKER_SECRET_KEY": None},
            wrapper=["env", "--chdir", self.folder],
        )
        self.server.access_key, self.server.secret_key = ACCESS_KEY, SECRET_KEY
        return self.server.start()

    def mount(self):
        (self.folder / "unmounted").rename(self.folder / "shared")
        self.proxy.target = self.far.start().port
        self.proxy.restore()

    def close(self):
        with contextlib.closing(self.far), contextlib.closing(self.proxy):
            if self.server:
                self.server.close()

    def bucket(self, name):
        return Named(self.server, name)

    def buckets(self):
        found = succeeded(self.server.raw().request("GET", "/")).xml.iter("Name")
        return [self.bucket(name.text) for name in found]

    def run(self, command, *flags, status=0):
        done = run_stoker(command, *self.drives, "--json", *flags, status=status, cwd=self.folder)
        return json.loads(done.stdout)

    def observe_outage(self):
        """What the drives alone must know."""
        status = self.server.run_json("status")
        seen = {"damaged": status["damaged"], "last_scrub": status["last_scrub"]}
        for name in ("back", "through", "over-s3"):
            report = self.bucket(name).report
            counts = ("dirty_bytes", "cached_bytes", "pinned_bytes")
            seen[name] = {count: report[count] for count in counts}
        back = self.bucket("back")
        for key in ("dirty", "clean", "fetched", "pinned", "pinned-dirty"):
            seen[key] = back.observe_object(key)
        seen["partial"] = digest(back.get_range("partial", MIB, 1000))
        seen["deleted"] = back.status_of("GET", "deleted")
        return seen

    def observe(self):
        """All that a client sees: without the backing stores, and then after a drain."""
        seen = {"in an outage": self.observe_outage(), "keys": self.server.run_json("key", "list")}
        self.mount()
        for name in ("back", "through", "read-only", "over-s3"):
            self.bucket(name).await_backing()
            self.bucket(name).flush()
        far = Named(self.far, "far")
        wait_until(lambda: not far.uploads(), "a drain's leftover to be aborted")
        seen["buckets"] = {bucket.name: bucket.observe() for bucket in self.buckets()}
        seen["drained to S3"] = sorted([key, digest(far.get(key))] for key in far.sizes())
        shared = self.folder / "shared"
        files = [path for path in shared.rglob("*") if path.is_file()]
        seen["drained to folders"] = sorted(
            [str(path.relative_to(shared)), digest(path.read_bytes())]
            for path in files
            if ".stoker" not in path.parts
        )
        return seen

    def export(self, *flags):
        """Each object's line of the manifest and the hash of its file, by bucket and key."""
        target = self.folder.parent / f"export{len(list(self.folder.parent.glob('export*')))}"
        self.run("export", "--to", target, *flags)
        return {
            f"{line.pop('bucket')}/{line.pop('key')}": line
            | {"path": line["path"] and digest((target / line["path"]).read_bytes())}
            for line in manifest(target)
            if not line["key"].startswith("lost+found/")
        }

    def rebuild(self, *flags):
        """Without the index and its copy."""
        for path in (self.drives[0] / "index", self.drives[1] / "index-copy"):
            path.rename(self.folder / f"lost-{path.name}")
        return self.run("check", "--repair", "--offline", *flags)


@contextlib.contextmanager
def thawed(archive, folder):
    unpack(archive, folder / "store")
    with contextlib.closing(Frozen(folder / "store")) as store:
        yield store
