"""A Ray job that stays RUNNING, with the fault that the first argument names."""

import os
import sys
import time

import ray


@ray.remote(num_cpus=1)
class Holder:
    def ping(self):
        pass

    def rest(self):
        time.sleep(3600)

    def delegate(self):
        ray.get(work.remote())

    def die(self):
        os._exit(1)


@ray.remote(num_cpus=1)
def work():
    pass


def holders():
    actors = [Holder.remote() for _ in range(2)]
    ray.get([actor.ping.remote() for actor in actors])
    return actors


ray.init()
retried = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
match sys.argv[1]:
    case "deadlock":
        actors = holders()
        ray.get(actors[0].delegate.remote())
    case "group":
        actors = holders()
        ray.get(ray.util.placement_group([{"CPU": 1}]).ready())
    case "backlog":
        actors = holders()
        ray.get([actors[0].rest.remote(), work.remote()])
    case "flapping":
        actor = Holder.options(**retried).remote()
        ray.get(actor.die.remote())
    case "memory":
        actor = Holder.options(**retried, resources={"tight": 1}).remote()
        ray.get(actor.rest.remote())
    case "environment":
        environment = {"working_dir": "https://127.0.0.1:1/code.zip"}
        ray.wait([work.options(num_cpus=0, runtime_env=environment).remote()])
    case "spill":
        kept = []
        try:
            while True:
                while len(kept) == int(sys.argv[2]) and not os.path.exists("/tmp/go"):
                    time.sleep(1)
                kept.append(ray.put(bytes(20 << 20)))
                time.sleep(0.5)
        except ray.exceptions.OutOfDiskError:
            pass
time.sleep(3600)
