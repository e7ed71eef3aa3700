"""Usage: watch_actor.py GATE. Calls an actor until the gate opens, and fails if the actor dies."""

import contextlib
import os
import socket
import sys
import time

import ray


@ray.remote(num_cpus=1)
class Actor:
    def host(self):
        return socket.gethostname()


gate, actor = sys.argv[1], Actor.remote()
host = ray.get(actor.host.remote())
with open(f"/shared/{gate}.runs", "a") as runs:
    print(host, file=runs)
while not os.path.exists(f"/shared/{gate}.open"):
    # A call that is in flight when its node loses power can hang for minutes. A new call fails.
    with contextlib.suppress(ray.exceptions.GetTimeoutError):
        ray.get(actor.host.remote(), timeout=2)
    time.sleep(0.2)
