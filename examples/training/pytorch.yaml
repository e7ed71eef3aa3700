# Three ranks train a linear model with DistributedDataParallel. Their data has slopes 1, 2 and 3, so they learn 2.
# To see the result:
#   kubectl logs pytorch-ddp-master-0
apiVersion: v1
kind: ConfigMap
metadata:
  name: pytorch-ddp
data:
  train.py: |
    import hashlib
    import os

    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    x = torch.linspace(-1, 1, 64).unsqueeze(1)
    y = (rank + 1) * x

    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    print(f"rank {rank} of {size} trains")
    for _ in range(int(os.environ.get("STEPS", "50"))):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()

    weights = repr([parameter.tolist() for parameter in model.parameters()])
    print(f"rank {rank} of {size} learned the slope {model.module.weight.item():.3f}")
    print(f"weights: {hashlib.sha256(weights.encode()).hexdigest()[:16]}")
    dist.barrier()
    dist.destroy_process_group()
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pytorch-ddp
  annotations:
    # When one rank fails, restart all ranks.
    heliostat.dev/restart-scope: Job
spec:
  runPolicy:
    backoffLimit: 2
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
              command: [python, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: pytorch-ddp}
    Worker:
      replicas: 2
      template: *pod
