"""The server's history, as the dashboard reads it."""

import json

from .faults import succeeded
from .support import wait_until


def telemetry(client, query=""):
    """`client` is a RawClient."""
    return json.loads(succeeded(client.request("GET", f"/_stoker/telemetry?{query}")).body)


def add_up(sum_, more):
    for name, value in more.items():
        if isinstance(value, dict):
            add_up(sum_.setdefault(name, {}), value)
        elif isinstance(value, int):
            sum_[name] = sum_.get(name, 0) + value
    return sum_


def load_of(server, tenant):
    """The sum of the tenant's loads in the last two minutes."""
    load = {}
    for sample in telemetry(server.raw(), "last=120")["samples"]:
        for row in sample["tenants"]:
            if row["name"] == tenant:
                add_up(load, row)
    return load


def await_requests(server, tenant, count):
    """load_of(), once that many of the tenant's requests have been sampled."""
    wait_until(lambda: load_of(server, tenant).get("requests", 0) >= count, "a sample")
    return load_of(server, tenant)


def tenant(server, name, *flags):
    """A RawClient with a new key that may do anything to objects."""
    key = server.run_json("key", "create", name, "--allow=*:rw", *flags)
    return server.raw(key["access_key"], key["secret_key"])


def as_tenant(client):
    """The `env` with which a command uses that RawClient's key."""
    return {"AWS_ACCESS_KEY_ID": client.access_key, "AWS_SECRET_ACCESS_KEY": client.secret_key}
