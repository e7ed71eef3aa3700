# Two nodes train with DistributedDataParallel, as a TrainJob. Their data has slopes 1 and 2, so they learn 1.5.
# To see the result:
#   heliostat logs trainjob/trainjob-ddp
apiVersion: v1
kind: ConfigMap
metadata:
  name: trainjob-ddp
data:
  train.py: |
    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    x = torch.linspace(-1, 1, 64).unsqueeze(1)
    y = (rank + 1) * x

    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(50):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()

    print(f"rank {rank} of {size} learned the slope {model.module.weight.item():.3f}")
    dist.barrier()
    dist.destroy_process_group()
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: trainjob-ddp
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    command: [torchrun, /code/train.py]
    resourcesPerNode:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 2Gi}
  runtimePatches:
    - manager: example.com/code
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      spec:
                        containers:
                          - name: node
                            volumeMounts:
                              - {name: code, mountPath: /code}
                        volumes:
                          - name: code
                            configMap: {name: trainjob-ddp}
