"""Posts pictures to a server on this machine, from clients that each ask again as soon as they are answered.

It prints the requests a second, their median and p99 in milliseconds, and the cores that the clients took, as JSON.
"""

import argparse
import itertools
import json
import multiprocessing
import socket
import statistics
import time
from pathlib import Path

WARM_UP_SECONDS = 0.4


class Client:
    """One connection. It costs far less than an HTTP library would."""

    def __init__(self, port: int) -> None:
        self.connection = socket.create_connection(("127.0.0.1", port))
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.connection.makefile("rb")

    def ask(self, request: bytes, expected: int = 200) -> bytes:
        self.connection.sendall(request)
        status, length = self.replies.readline(), 0
        while (line := self.replies.readline()).strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        body = self.replies.read(length)
        if b" %d " % expected not in status:
            raise RuntimeError(f"{status!r} {body!r}")
        return body


def request_for(model: str, body: bytes, header: str = "Content-Type: image/jpeg") -> bytes:
    head = f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: localhost\r\n{header}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def requests_for(model: str, pictures: list[Path]) -> list[bytes]:
    return [request_for(model, path.read_bytes()) for path in pictures]


_requests: list[bytes] = []
"""The forks share them."""


def keep_asking(first: int, port: int, start: float, end: float) -> tuple[list[float], float]:
    """How long each request took that ended between those times, and the processor's time meanwhile."""
    client, waits, worked = Client(port), [], time.process_time()
    for request in itertools.islice(itertools.cycle(_requests), first, None):
        sent = time.monotonic()
        client.ask(request)
        if (now := time.monotonic()) > end:
            break
        if now > start:
            waits.append(now - sent)
        else:
            worked = time.process_time()
    return waits, time.process_time() - worked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    _requests.extend(requests_for(options.model, options.pictures))
    with multiprocessing.get_context("fork").Pool(options.clients) as pool:
        start = time.monotonic() + WARM_UP_SECONDS
        jobs = [(k, options.port, start, start + options.seconds) for k in range(options.clients)]
        waits_of_each, worked = zip(*pool.starmap(keep_asking, jobs, chunksize=1), strict=True)
    waits = list(itertools.chain(*waits_of_each))
    cuts = statistics.quantiles(waits, n=100, method="inclusive")
    rate, cores = len(waits) / options.seconds, sum(worked) / options.seconds
    print(json.dumps({"rate": rate, "median": 1e3 * cuts[49], "p99": 1e3 * cuts[98], "cores": cores}))


if __name__ == "__main__":
    main()
