import socket
import sys

import ray


@ray.remote(num_cpus=1)
def where() -> str:
    return socket.gethostname()


print(f"A task ran on {ray.get(where.remote())} with {sys.argv[1:]}")
