"""The batch read, through Python's tarfile and the system's tar."""

import io
import random
import subprocess
import tarfile
import urllib.request
from xml.sax.saxutils import escape

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from s3_support import KIB, MIB, new_key, outcome

pytestmark = pytest.mark.takes_turns("io")


def document(*entries):
    """Each entry is a key, or a key and a range."""
    objects = []
    for entry in entries:
        key, *ranges = [entry] if isinstance(entry, str) else entry
        fields = f"<Key>{escape(key)}</Key>" + "".join(f"<Range>{r}</Range>" for r in ranges)
        objects.append(f"<Object>{fields}</Object>")
    return f"<Batch>{''.join(objects)}</Batch>".encode()


def ask(raw, bucket, *entries):
    return raw.request("POST", f"/{bucket}?batch", body=document(*entries))


def unpack(response):
    assert response.status == 200, response.body
    with tarfile.open(fileobj=io.BytesIO(response.body), mode="r|") as stream:
        return [(member.name, stream.extractfile(member).read()) for member in stream]


def fill(s3, bucket, sizes):
    generator = random.Random(1)
    objects = {f"data/{i}": generator.randbytes(size) for i, size in enumerate(sizes)}
    for key, data in objects.items():
        s3.put_object(Bucket=bucket, Key=key, Body=data)
    return objects


SIZES = [0, 1, 511, 512, 513, 4 * KIB, 112 * KIB, 256 * KIB, 256 * KIB + 1, 3 * MIB + 7]


def test_entries_of_every_size_come_in_order_with_misses_marked(s3, raw, bucket):
    objects = fill(s3, bucket, SIZES)
    keys = random.Random(2).choices([*objects, "data/none"], k=60)
    wanted = [
        (key, objects[key]) if key in objects else (f"__missing__/{key}", b"") for key in keys
    ]
    assert unpack(ask(raw, bucket, *keys)) == wanted


def test_ranges(s3, raw, bucket):
    ((key, data),) = fill(s3, bucket, [2 * MIB]).items()
    ranges = ["bytes=0-0", " bytes=70000-1500000 ", "bytes=-10", "bytes=2097150-", "bytes=2097152-"]
    assert unpack(ask(raw, bucket, *((key, text) for text in ranges))) == [
        (key, data[:1]),
        (key, data[70000:1500001]),
        (key, data[-10:]),
        (key, data[-2:]),
        (f"__out_of_range__/{key}", b""),
    ]


def test_ten_thousand_entries_and_no_more(s3, raw, bucket):
    objects = fill(s3, bucket, [100] * 7)
    keys = random.Random(3).choices(list(objects), k=10_000)
    assert unpack(ask(raw, bucket, *keys)) == [(key, objects[key]) for key in keys]
    assert outcome(ask(raw, bucket, *keys, keys[0]))[0] == 400


def test_tar_reads_long_and_odd_names(s3, raw, bucket):
    keys = ["a" * 100, "b" * 101, "/".join(["c" * 204] * 5), "größe & <maß>/模型 1"]
    for key in keys:
        s3.put_object(Bucket=bucket, Key=key, Body=key.encode())
    response = ask(raw, bucket, *keys, "d" * 1024)
    assert unpack(response) == [
        *((key, key.encode()) for key in keys),
        ("__missing__/" + "d" * 1024, b""),
    ]
    tar = subprocess.run(["tar", "xO"], input=response.body, capture_output=True, check=True)
    assert tar.stdout == "".join(keys).encode()


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<Batch/>",
        b"<Batch><Object/></Batch>",
        b"<Batch><Object><Key>a</Key><Key>b</Key></Object></Batch>",
        b"<Batch><Object><Key>a</Key><ETag>b</ETag></Object></Batch>",
        document(""),
        document("k" * 1025),
        document(("a", "0-9")),
        document(("a", "bytes=9-0")),
        document(("a", "bytes=0-1,5-6")),
    ],
)
def test_a_bad_list_is_refused(raw, bucket, body):
    assert raw.request("POST", f"/{bucket}?batch", body=body).status == 400


def test_one_key_outside_the_grants_refuses_it_all(server, s3, bucket):
    objects = fill(s3, bucket, [10])
    tenant = server.raw(*new_key(server, f"{bucket}/data/:r"))
    assert unpack(ask(tenant, bucket, "data/0")) == list(objects.items())
    assert outcome(ask(tenant, bucket, "data/0", "other")) == (403, "AccessDenied")


def test_the_connection_goes_on_and_http_1_0_gets_no_chunks(s3, raw, bucket):
    wanted = list(fill(s3, bucket, [10]).items())
    request = raw.sign("POST", f"/{bucket}?batch", body=document("data/0"))
    with raw.connect() as connection:
        connection.send(bytes(request) + bytes(request).replace(b"HTTP/1.1", b"HTTP/1.0", 1))
        assert unpack(connection.response()) == wanted
        last = connection.response()
        assert "transfer-encoding" not in last.headers
        assert unpack(last) == wanted


def test_the_recipe_in_the_manual(server, s3, bucket):
    objects = fill(s3, bucket, [10, 20])
    request = AWSRequest("POST", f"{server.endpoint}/{bucket}?batch", data=document(*objects))
    request.headers["Content-Type"] = "application/xml"
    S3SigV4Auth(Credentials(server.access_key, server.secret_key), "s3", "us-east-1").add_auth(
        request
    )
    signed = urllib.request.Request(request.url, request.data, dict(request.headers))
    with urllib.request.urlopen(signed) as answer, tarfile.open(fileobj=answer, mode="r|") as tar:
        assert {entry.name: tar.extractfile(entry).read() for entry in tar} == objects


def test_a_damaged_entry_cuts_the_stream_and_never_reads_as_a_miss(start_server, tmp_path):
    server = start_server()
    bucket = server.new_bucket()
    objects = fill(server.client(), bucket, [2 * MIB, 4 * KIB])
    server.stop()
    needle = objects["data/1"][:64]
    (pack,) = (p for p in tmp_path.rglob("packs/*") if needle in p.read_bytes())
    pack.write_bytes(pack.read_bytes().replace(needle, bytes(64)))
    server.start()
    assert outcome(ask(server.raw(), bucket, "data/1")) == (500, "InternalError")
    with pytest.raises((ValueError, ConnectionError)):
        ask(server.raw(), bucket, "data/0", "data/1")


def test_cold_entries_come_from_the_backing_store(start_tiered, folder_backing):
    tiered = start_tiered(folder_backing)
    objects = fill(tiered.s3, tiered.name, SIZES * 3)
    for command in ("flush", "evict"):
        tiered.server.run(command, f"s3://{tiered.name}")
    response = ask(tiered.server.raw(), tiered.name, *objects, "none")
    assert unpack(response) == [*objects.items(), ("__missing__/none", b"")]


def test_the_benchmark_reads_every_object_in_batches(server, bucket):
    flags = ("--count=250", "--size=700", "--batch=64", "--concurrency=2", f"--bucket={bucket}")
    results = server.run_json("bench", "small", *flags)["get"]
    assert (results["requests"], results["bytes"]) == (250, 250 * 700)
