"""The server's counters, as Prometheus reads them."""

import re


def counter(server, name):
    text = server.raw().request("GET", "/_stoker/metrics").body.decode()
    return int(re.search(rf"^stoker_{name}_total (\d+)$", text, re.M)[1])
