"""Data-parallel training, on GPUs if there are any. torchrun starts one copy for each rank."""

import argparse
import os

import torch
from line.data import shard
from torch import distributed, nn

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
args = parser.parse_args()

device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, ranks = distributed.get_rank(), distributed.get_world_size()
xs, ys = (torch.tensor(column, device=device).unsqueeze(1) for column in shard(rank))

model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1, bias=False).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)
for _ in range(200):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(xs), ys).backward()
    optimizer.step()

print(f"rank {rank} of {ranks} learned the slope {model.module.weight.item():.3f}")
distributed.destroy_process_group()
