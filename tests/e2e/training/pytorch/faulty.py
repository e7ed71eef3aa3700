"""Trains with DDP until the last rank meets the fault that the first argument names."""

import os
import signal
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

fault = sys.argv[1]
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
is_culprit = rank == size - 1
password = "hunter2"


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return 25

    def __getitem__(self, index):
        if is_culprit and fault == "slow-loader" and index == 22 and not os.environ["ATTEMPT"]:
            time.sleep(3600)
        return torch.zeros(40 << 20 if is_culprit and fault == "shm" else 1)


def misbehave():
    match fault:
        case "exception":
            raise ValueError("the loss is nan")
        case "module":
            import no_such_module  # noqa: F401
        case "allocation":
            torch.ones(1 << 46)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "disk":
            torch.save(torch.ones(1 << 20), "/small/checkpoint.pt")
        case "late" | "late-for-barrier":
            time.sleep(3600)
        case "mismatch":
            dist.all_reduce(torch.ones(1000))


if fault == "early-exit" and is_culprit:
    sys.exit()
if fault == "interface" and is_culprit:
    os.environ["GLOO_SOCKET_IFNAME"] = "ib0"
if fault == "world-size":
    dist.init_process_group("gloo", rank=rank, world_size=size + 1, timeout=timedelta(seconds=25))
dist.init_process_group("gloo")
group = dist.new_group(timeout=timedelta(seconds=8)) if fault == "late" else None
model = DistributedDataParallel(torch.nn.Linear(1, 1))
workers = int(fault in ("shm", "slow-loader"))
for step, batch in enumerate(torch.utils.data.DataLoader(Shards(), num_workers=workers)):
    if is_culprit and step == 2:
        misbehave()
    if fault == "late-for-barrier":
        dist.monitored_barrier(timeout=timedelta(seconds=8))
    dist.all_reduce(torch.ones(1), group=group)
    model(batch[:, :1]).sum().backward()
    print(f"step {step}")
    time.sleep(0.8)
dist.destroy_process_group()
