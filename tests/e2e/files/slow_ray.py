"""The ray command, but a head waits at a gate between opening its port and registering."""

import subprocess

from ray._private.node import Node
from ray.scripts.scripts import main

start_ray_processes = Node.start_ray_processes


def start_after_gate(node: Node) -> None:
    if node.head:
        subprocess.run(["/shared/gated", "register", "0"], check=True)
    start_ray_processes(node)


Node.start_ray_processes = start_after_gate
# It gives up on the head after 30 s, and takes it down.
Node.start_ray_client_server = lambda node: None
main()
