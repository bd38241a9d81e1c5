"""The Python package without PyTorch: objects as bytes."""

import ctypes
import multiprocessing
import pickle
import subprocess
from array import array

import pytest

import stoker
from harness import REPOSITORY, random_bytes, require
from harness.package import PACKAGE_MARKS, client_of
from harness.support import in_background
from stoker import _library

pytestmark = PACKAGE_MARKS
MIB = 1 << 20


def test_the_structs_are_laid_out_as_in_the_header():
    claims = ['#include "stoker.h"', "#define CLAIM(that) _Static_assert(that, #that);"]
    for name in ("Options", "Report", "Tensor", "Item", "Piece", "Entry"):
        ours, theirs = getattr(_library, name), f"struct stoker_{name.lower()}"
        claims.append(f"CLAIM(sizeof({theirs}) == {ctypes.sizeof(ours)})")
        for field, _ in ours._fields_:
            claims.append(f"CLAIM(offsetof({theirs}, {field}) == {getattr(ours, field).offset})")
    for word, field in enumerate(("offset", "size", "memory", "place")):
        claims.append(f"CLAIM(offsetof(struct stoker_range, {field}) == {8 * word})")
    claims.append(f"CLAIM(sizeof(struct stoker_range) == {8 * _library.RANGE_WORDS})")
    for name in ("NO_LOCAL", "NO_VERIFY", "IF_ABSENT", "RECURSIVE", "HOST", "ALIGNMENT"):
        claims.append(f"CLAIM(STOKER_{name} == {getattr(_library, name)})")
    for code, error in _library.ERRORS.items():
        words = "".join(f"_{c}" if c.isupper() else c for c in error.__name__.removesuffix("Error"))
        claims.append(f"CLAIM(STOKER{words.upper()} == {code})")
    command = [require("cc"), "-fsyntax-only", f"-I{REPOSITORY}/client/include", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(claims), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_objects_are_written_read_listed_and_deleted(client, route, s3, bucket):
    url, body = f"s3://{bucket}/a b/größe+%20", random_bytes(3 * MIB)
    client.write(url, body[:5], bytearray(body[5:8]), b"", array("I", body[8:]))
    client.write(f"s3://{bucket}/empty")
    assert s3.get_object(Bucket=bucket, Key="a b/größe+%20")["Body"].read() == body

    report, room = stoker.Report(), bytearray(10)
    assert client.read(url, report=report) == body
    assert (report.paths, report.bytes_asked) == ({route}, len(body))
    with client.open(url) as source:
        assert source.read_ranges([(MIB, 3), (7, 0), (1, 2)]) == [body[MIB:][:3], b"", body[1:3]]
        assert source.read_into(room, len(body) - 4) == 4 and room == body[-4:] + bytes(6)
    assert client.read_objects([f"s3://{bucket}/empty", url]) == [b"", body]

    assert [entry.url for entry in client.list(f"s3://{bucket}")] == [
        f"s3://{bucket}/{name}" for name in ("a b/", "empty")
    ]
    assert next(client.list(f"s3://{bucket}/a", recursive=True))[:2] == (url, len(body))
    client.delete(url)
    assert not client.exists(url) and client.exists(f"s3://{bucket}/empty")


def test_mistakes_raise_errors_that_name_them(client, server, bucket):
    url, room = f"s3://{bucket}/key", bytearray(b"keep")
    client.write(url, b"0123456789")
    with pytest.raises(stoker.ExistsError):
        client.write(url, b"other", overwrite=False)
    with pytest.raises(FileNotFoundError, match="absent"):
        client.read_objects([url, f"s3://{bucket}/absent"])
    with pytest.raises(PermissionError):
        client_of(server, secret_key="wrong").read(url)
    for wrong in ("/tmp/file", f"{url}\0more"):
        with pytest.raises(stoker.InvalidError):
            client.read(wrong)
    with client.open(url) as source:
        with pytest.raises(stoker.TooSmallError, match=r"10 bytes .* a buffer of 4"):
            source.read_into(room)
        with pytest.raises(stoker.InvalidError, match="writable"):
            source.read_into(bytes(10))
        for offset, size in (-1, 1), (8, 3), (11, None), (0, 1 << 64):
            with pytest.raises(stoker.OutOfRangeError):
                source.read(offset, size)
    with pytest.raises(stoker.InvalidError, match="closed"):
        source.read()
    assert room == b"keep"


@pytest.mark.filterwarnings("ignore:.*is multi-threaded")
def test_a_client_survives_fork_and_pickling(client, bucket):
    url, body = f"s3://{bucket}/key", random_bytes(2 * MIB)
    client.write(url, body)
    source = client.open(url)

    def read_both():
        assert source.read() == client.read(url) == body

    read_both()
    child = multiprocessing.get_context("fork").Process(target=read_both)
    child.start()
    read_both()
    child.join()
    assert child.exitcode == 0
    assert pickle.loads(pickle.dumps(client)).read(url) == body


def test_closing_the_default_client_does_not_end_later_calls(bucket):
    with stoker.default_client() as client:
        client.write(f"s3://{bucket}/key", b"value")
    assert stoker.default_client().read(f"s3://{bucket}/key") == b"value"


def test_a_waiting_call_lets_python_run_and_outlasts_close(server, s3, bucket, proxy):
    s3.put_object(Bucket=bucket, Key="key", Body=b"value")
    client = client_of(server, proxy.endpoint, local=False)
    source = client.open(f"s3://{bucket}/key")
    # The proxy is written in Python, so it runs only if the call has released the GIL.
    with proxy.hold("GET") as gate:
        reading = in_background(source.read)
        gate.wait()
        source.close()
        client.close()
    assert reading.result() == b"value"


def test_a_server_that_falls_silent_is_an_error_and_leaves_zeros(server, s3, bucket, proxy):
    s3.put_object(Bucket=bucket, Key="key", Body=b"x" * MIB)
    client, room = client_of(server, proxy.endpoint, local=False, timeout=1), bytearray(MIB)
    source = client.open(f"s3://{bucket}/key")
    proxy.hold("GET", answer=True, after=MIB // 2)
    with pytest.raises(stoker.UnavailableError):
        source.read_into(room)
    assert not any(room)
