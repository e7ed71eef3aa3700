"""Usage: counter.py EXPECTED. Counts one up in a detached actor, and fails unless that gives EXPECTED."""

import sys

import ray


@ray.remote(num_cpus=1)
class Counter:
    count = 0

    def next(self):
        self.count += 1
        return self.count


ray.init(namespace="test")
counter = Counter.options(name="counter", lifetime="detached", get_if_exists=True).remote()
assert ray.get(counter.next.remote()) == int(sys.argv[1])
