"""Small things that many tests need."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError


def random_bytes(size, seed=0):
    """Incompressible bytes, the same for the same size and seed."""
    return random.Random(f"{size}/{seed}").randbytes(size)


def error_of(call, *arguments, **keywords):
    """The (HTTP status, S3 code) with which a boto3 call fails. It is a failure if it succeeds."""
    with pytest.raises(ClientError) as caught:
        call(*arguments, **keywords)
    response = caught.value.response
    return response["ResponseMetadata"]["HTTPStatusCode"], response["Error"]["Code"]


def wait_until(condition, what="the condition", timeout_s=30):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(0.02)
    return value


def in_background(call, *arguments, **keywords):
    """The Future of a call on a thread of its own."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(call, *arguments, **keywords)
    finally:
        pool.shutdown(wait=False)


@contextlib.contextmanager
def repeating(client, *request, **more):
    """Meanwhile a RawClient makes the request ten times a second."""
    ending = threading.Event()

    def repeat():
        while not ending.wait(0.1):
            response = client.request(*request, **more)
            assert response.status // 100 == 2, response

    worker = in_background(repeat)
    try:
        yield
    finally:
        ending.set()
        worker.result()
