"""Usage: hold.py GATE... Runs one task for each gate, which holds a CPU until the gate opens and is never retried."""

import os
import socket
import sys
import time

import ray


@ray.remote(num_cpus=1, max_retries=0)
def hold(gate):
    with open(f"/shared/{gate}.runs", "a") as runs:
        print(socket.gethostname(), file=runs)
    while not os.path.exists(f"/shared/{gate}.open"):
        time.sleep(0.2)


ray.get([hold.remote(gate) for gate in sys.argv[1:]])
