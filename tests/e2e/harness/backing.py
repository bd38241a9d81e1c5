"""Backing stores, as a test sees them behind Stoker's back. Each kind has the same methods."""

import contextlib
import os
import uuid

from botocore.config import Config

from .clients import read_bucket, read_folder
from .proxy import Proxy
from .server import boto_session


def client_of(endpoint, region, access_key, secret_key):
    config = Config(
        signature_version="s3v4",
        s3={"addressing_style": "path"},
        region_name=region,
        response_checksum_validation="when_required",
    )
    keys = {"aws_access_key_id": access_key, "aws_secret_access_key": secret_key}
    return boto_session().client("s3", endpoint_url=endpoint, config=config, **keys)


def garage_client(garage):
    return client_of(garage.nodes[0].endpoint, garage.region, garage.access_key, garage.secret_key)


class S3Backing:
    """A new bucket, which Stoker reaches through `proxy` and the test directly through `s3`.

    `store` is a Garage or a harness.Server: it has the keys.
    """

    def __init__(self, store, s3, port):
        self.store, self.s3 = store, s3
        self.bucket = f"shared-{uuid.uuid4().hex[:12]}"
        s3.create_bucket(Bucket=self.bucket)
        self.url = f"s3://{self.bucket}"
        self.proxy = Proxy(port)

    @property
    def settings(self):
        """For `stoker bucket set`."""
        return [
            f"backing={self.url}",
            f"endpoint={self.proxy.endpoint}",
            f"region={self.s3.meta.region_name}",
            f"access-key={self.store.access_key}",
            f"secret-key={self.store.secret_key}",
        ]

    def put(self, key, body, **arguments):
        self.s3.put_object(Bucket=self.bucket, Key=key, Body=body, **arguments)

    def delete(self, key):
        self.s3.delete_object(Bucket=self.bucket, Key=key)

    def objects(self):
        return read_bucket(self.s3, self.bucket)

    def leftovers(self):
        """What a drain had begun and not finished."""
        uploads = self.s3.list_multipart_uploads(Bucket=self.bucket).get("Uploads", [])
        return [upload["Key"] for upload in uploads]

    def hold(self, method, key, **options):
        """Proxy.hold, for the requests about a key: a pattern, which may go on to a query."""
        return self.proxy.hold(f"{method} /{self.bucket}/{key}", **options)

    def seen(self, method, key=""):
        return self.proxy.seen(f"{method} /{self.bucket}/{key}")

    @contextlib.contextmanager
    def outage(self):
        self.proxy.refuse()
        yield
        self.proxy.restore()

    def close(self):
        self.proxy.close()


class FolderBacking:
    def __init__(self, folder):
        self.folder = self.path = folder  # during an outage the files are at `path`
        folder.mkdir()
        self.url = f"file://{folder}"
        self.settings = [f"backing={self.url}"]

    def put(self, key, body):
        (self.path / key).parent.mkdir(parents=True, exist_ok=True)
        incoming = self.folder.with_suffix(".incoming")
        incoming.write_bytes(body)
        incoming.rename(self.path / key)

    def delete(self, key):
        (self.path / key).unlink()

    def objects(self):
        files = read_folder(self.path)
        return {key: body for key, body in files.items() if not key.startswith(".stoker")}

    def leftovers(self):
        return os.listdir(self.path / ".stoker/drafts")

    @contextlib.contextmanager
    def outage(self):
        """As when it is unmounted: an empty folder is in its place."""
        self.path = self.folder.rename(self.folder.with_suffix(".away"))
        self.folder.mkdir()
        yield
        self.path = self.path.rename(self.folder)  # fails if something was written meanwhile

    def close(self):
        pass
