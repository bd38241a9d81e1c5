"""Fixtures of the end-to-end tests, which run $STOKER_BINARY (by default build/stoker).

server        a harness.Server that tests share; a test that uses it runs on io_uring and on epoll
s3, raw       a boto3 client and a harness.RawClient for it, with the root key
bucket        the name of a new, empty bucket on it
proxy         a harness.proxy.Proxy in front of it
tls_server    a shared server that speaks https
scheme        "http"; parametrise it with "https" too, and `server` speaks each in turn
aws_variables points the AWS_* variables at `server`, for clients that read them
start_server  starts a server for this test alone, to give flags to, kill or restart
io            "uring", then "epoll", for start_server(io=io)
authority     a harness.Authority; `certificate` is one that it issued for loopback
store         a stopped harness.stopped.Store with objects in it, for this test alone
garage        a one-node cluster.garage.Garage that tests share
backing       an empty store from harness.backing: `garage_backing`, then `folder_backing`
start_tiered  starts a server with one backed bucket, which `stoker check` must pass in the end
tiered        such a bucket, in front of `backing`
built_library has the Python package, here and in children, use the libstoker beside the server
client        a stoker.Client for `server`, on each `route`: "local", then "s3"
torch         PyTorch, seeded

Every server must end with status 0 and no sanitizer report. A test that fails shows what its
servers logged. The tests see no proxy, no AWS settings and an empty home folder.
"""

import collections
import contextlib
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from cluster.garage import Garage  # noqa: E402
from harness import Authority, Server, environment  # noqa: E402
from harness.backing import FolderBacking, S3Backing, garage_client  # noqa: E402
from harness.package import client_of  # noqa: E402
from harness.proxy import Proxy  # noqa: E402
from harness.stopped import Store  # noqa: E402
from harness.tiers import Tiered, stop_and_check  # noqa: E402
from harness.volumes import SERVER_FLAGS  # noqa: E402

# A controller would make what a test sees, such as the size of stripes, depend on those before it.
SHARED_FLAGS = ("--memory", "256MiB", "--controller", "static")
LOG_SHOWN_MAX = 8000

servers = []


@contextlib.contextmanager
def serving(folder, *flags, **options):
    server = Server(folder, *flags, **options)
    servers.append(server)
    try:
        yield server.start()
    finally:
        servers.remove(server)
        server.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the cases that differ only in the parameters named by `takes_turns`, one stays quick."""
    groups = collections.defaultdict(list)
    for item in items:
        mark = item.get_closest_marker("takes_turns")
        if mark and hasattr(item, "callspec") and not item.get_closest_marker("soak"):
            others = [pair for pair in item.callspec.params.items() if pair[0] not in mark.args]
            groups[item.path, item.originalname, repr(others)].append(item)
    turns = collections.Counter()
    for (path, *_), cases in groups.items():
        if len(cases) > 1:
            del cases[turns[path] % len(cases)]
            turns[path] += 1
            for item in cases:
                item.add_marker(pytest.mark.soak)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for server in servers:
            if log := server.log[-LOG_SHOWN_MAX:]:
                report.sections.append((f"end of {server.log_path}", log))
    return report


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        environment.isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(params=["uring", "epoll"])
def io(request):
    return request.param


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def certificate(authority):
    return authority.issue()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, certificate):
    """shared_server(io=None, tls=False): the one server of that kind, started when first wanted."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(io=None, tls=False):
            server = started.get((io, tls))
            if server is None:
                folder = tmp_path_factory.mktemp("shared")
                options = {"drives": 2, "io": io, "tls": certificate if tls else None}
                # Commands that look for the local server must find only a test's own.
                options["env"] = {"XDG_STATE_HOME": folder / "state"}
                server = stack.enter_context(serving(folder, *SHARED_FLAGS, **options))
                started[io, tls] = server
            elif server.process is None or server.process.poll() is not None:
                # A crash must fail one test, not all that follow it.
                del started[io, tls]
                pytest.fail(f"the shared server died in an earlier test:\n{server.log}")
            return server

        yield get


@pytest.fixture
def scheme():
    return "http"


@pytest.fixture
def server(shared_server, io, scheme):
    return shared_server(io, tls=scheme == "https")


@pytest.fixture
def aws_variables(server, certificate, monkeypatch):
    for name, value in server.client_environment().items():
        monkeypatch.setenv(name, value)
    # Over http too: some libraries look for their CA only once in a process.
    for name in ("AWS_CA_BUNDLE", "SSL_CERT_FILE", "TENSORSTORE_CA_BUNDLE"):
        monkeypatch.setenv(name, str(certificate.ca))


@pytest.fixture
def tls_server(shared_server, io):
    return shared_server(io, tls=True)


@pytest.fixture
def s3(server):
    with contextlib.closing(server.client()) as client:
        yield client


@pytest.fixture
def raw(server):
    return server.raw()


@pytest.fixture
def bucket(server):
    return server.new_bucket()


@pytest.fixture
def proxy(server):
    with contextlib.closing(Proxy(server.port)) as started:
        yield started


@pytest.fixture
def start_server(tmp_path):
    """start_server(*flags, **options): a running harness.Server, which explains the options."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            folder = tmp_path / f"server{len(list(tmp_path.glob('server[0-9]*')))}"
            folder.mkdir()
            return stack.enter_context(serving(folder, *flags, **options))

        yield start


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("filled")).fill()


@pytest.fixture
def store(filled, tmp_path):
    return filled.copy(tmp_path)


@pytest.fixture(scope="session")
def garage(tmp_path_factory):
    program = Path(environment.require("garage"))
    # No test cuts its power.
    with Garage(tmp_path_factory.mktemp("garage"), fsync=False, program=program) as started:
        yield started


@pytest.fixture(scope="session")
def garage_s3(garage):
    with contextlib.closing(garage_client(garage)) as client:
        yield client


@pytest.fixture
def garage_backing(garage, garage_s3):
    with contextlib.closing(S3Backing(garage, garage_s3, garage.nodes[0].port)) as backing:
        yield backing


@pytest.fixture
def folder_backing(tmp_path):
    return FolderBacking(tmp_path / "shared")


@pytest.fixture(params=["garage", "folder"])
def backing(request):
    return request.getfixturevalue(f"{request.param}_backing")


@pytest.fixture
def stoker_backing(shared_server):
    """Unlike Garage, it honours the conditions of a write."""
    server = shared_server()
    with contextlib.closing(S3Backing(server, server.client(), server.port)) as backing:
        yield backing


@pytest.fixture
def start_tiered(start_server):
    """start_tiered(backing, *settings, flags=(), **options): a harness.tiers.Tiered."""
    with contextlib.ExitStack() as stack:

        def start(backing, *settings, flags=(), **options):
            server = start_server(*SERVER_FLAGS, *flags, **options)
            stack.callback(stop_and_check, server)
            return Tiered(server, backing, *settings)

        yield start


@pytest.fixture
def tiered(backing, start_tiered):
    return start_tiered(backing)


@pytest.fixture
def built_library(monkeypatch):
    monkeypatch.setenv("STOKER_LIBRARY", str(environment.BINARY.with_name("libstoker.so")))
    monkeypatch.setenv("PYTHONPATH", str(environment.REPOSITORY / "python"), prepend=os.pathsep)


@pytest.fixture(params=["local", "s3"])
def route(request):
    return request.param


@pytest.fixture
def client(built_library, server, route):
    with client_of(server, local=route == "local") as made:
        yield made


@pytest.fixture
def torch():
    module = environment.require(module="torch")
    module.manual_seed(0)
    return module
