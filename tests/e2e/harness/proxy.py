"""A TCP proxy on loopback in front of a backing store, to make outages and races on purpose.

with proxy.hold("PUT /bucket/key", after=1000) as gate:
    ...                  # something that makes the server send that request
    gate.wait()          # 1,000 bytes of it have passed, and the rest is held
    ...                  # what should race with it
"""

import contextlib
import re
import socket
import threading

from cluster.garage import reserve_port

TIMEOUT_S = 30
CHUNK_SIZE = 1 << 18
# The client waits for each answer, so a request always starts a chunk.
REQUEST_LINE = re.compile(rb"((?:GET|HEAD|PUT|POST|DELETE) /\S*) HTTP/1\.1\r\n")


class Gate:
    """Where requests, or their answers, wait until it is opened or cut."""

    def __init__(self, pattern, answer, after, times):
        self.pattern, self.answer, self.after, self.times = pattern, answer, after, times
        self.arrivals = threading.Semaphore(0)
        self.opened = threading.Event()
        self.cuts = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()

    def takes(self, request):
        if self.opened.is_set() or self.times == 0 or not re.match(self.pattern, request):
            return False
        self.times -= self.times > 0
        return True

    def wait(self):
        """Returns once one more request has got as far as the gate."""
        assert self.arrivals.acquire(timeout=TIMEOUT_S), f"no {self.pattern} came"

    def open(self):
        self.opened.set()

    def cut(self):
        """Breaks the connections that it holds, and lets later requests pass."""
        self.cuts = True
        self.open()

    def cut_all(self):
        """Breaks the connection of each request that comes, until it is opened."""
        self.cuts = True

    def stand(self):
        self.arrivals.release()
        if not self.cuts:
            self.opened.wait()
        if self.cuts:
            raise ConnectionAbortedError


class Link:
    """One client's connection, and its twin to the store."""

    def __init__(self, proxy, client):
        self.proxy, self.client, self.store = proxy, client, socket.socket()
        self.gate, self.passed = None, 0

    def run(self):
        with self.client, self.store, contextlib.suppress(OSError):
            self.store.connect(("127.0.0.1", self.proxy.target))
            for end in (self.client, self.store):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self.pump, args=(self.store, self.client))
            answers.start()
            self.pump(self.client, self.store)
            answers.join()

    def pump(self, source, sink):
        is_answer = source is self.store
        with contextlib.suppress(OSError):
            while data := source.recv(CHUNK_SIZE):
                if not is_answer and (line := REQUEST_LINE.match(data)):
                    self.gate, self.passed = self.proxy.admit(line[1].decode()), 0
                if self.proxy.swallows:
                    continue
                self.proxy.count(is_answer, len(data))
                self.forward(data, sink, is_answer)
        self.cut()

    def forward(self, data, sink, is_answer):
        gate = self.gate
        if gate and gate.answer == is_answer and not data.startswith(b"HTTP/1.1 100 "):
            allowed = gate.after - self.passed
            self.passed += len(data)
            if allowed < len(data):
                self.gate = None
                sink.sendall(data[:allowed])
                data = data[allowed:]
                gate.stand()
        sink.sendall(data)

    def cut(self):
        for end in (self.client, self.store):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """`requests` has every "METHOD /target"; `sent` and `received` count the client's bytes."""

    def __init__(self, target):
        self.target = target
        self.holder = reserve_port()
        self.port = self.holder.getsockname()[1]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.lock = threading.Lock()
        self.requests, self.sent, self.received = [], 0, 0
        self.gates, self.links = [], []
        self.listener, self.swallows = None, False
        self.restore()

    def accept(self, listener):
        with listener, contextlib.suppress(OSError):
            while True:
                link = Link(self, listener.accept()[0])
                self.links.append(link)
                threading.Thread(target=link.run, daemon=True).start()

    def admit(self, request):
        with self.lock:
            self.requests.append(request)
            return next((gate for gate in self.gates if gate.takes(request)), None)

    def count(self, is_answer, size):
        with self.lock:
            self.received += size * is_answer
            self.sent += size * (not is_answer)

    def seen(self, pattern):
        return [request for request in self.requests if re.match(pattern, request)]

    def hold(self, pattern, *, answer=False, after=0, times=-1):
        """Stops the requests that match, or the first `times`, once `after` bytes have passed.

        With `answer` the store gets the whole request, and it is the answer that stops.
        """
        gate = Gate(pattern, answer, after, times)
        self.gates.append(gate)
        return gate

    def cut(self):
        links, self.links = self.links, []
        for link in links:
            link.cut()

    def refuse(self):
        """As a host on which the store has died."""
        if self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)
            self.acceptor.join()
        self.listener = None
        self.cut()

    def black_hole(self):
        """As a store that hangs: it takes connections and bytes, and answers nothing."""
        self.swallows = True

    def restore(self):
        if self.swallows:
            self.swallows = False
            self.cut()
        if not self.listener:
            self.listener = socket.create_server(("127.0.0.1", self.port))
            self.acceptor = threading.Thread(target=self.accept, args=(self.listener,), daemon=True)
            self.acceptor.start()

    def close(self):
        for gate in self.gates:
            gate.cut()
        self.refuse()
        self.holder.close()
