# Two ranks train with DistributedDataParallel, as a JobSet. Their data has slopes 1 and 2, so they learn 1.5.
# To see the result:
#   heliostat logs jobset/jobset-ddp
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobset-ddp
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
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: jobset-ddp
spec:
  coordinator:
    replicatedJob: workers
  failurePolicy:
    maxRestarts: 1
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          # The first pod that fails or is lost restarts all ranks.
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: pytorch
                  image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
                  command: [python, /code/train.py]
                  env:
                    - name: MASTER_ADDR
                      valueFrom:
                        fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/coordinator']"}
                    - {name: MASTER_PORT, value: "29500"}
                    - {name: WORLD_SIZE, value: "2"}
                    - name: RANK
                      valueFrom:
                        fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
                  resources:
                    requests: {cpu: 250m, memory: 256Mi}
                    limits: {memory: 2Gi}
                  volumeMounts:
                    - {name: code, mountPath: /code}
              volumes:
                - name: code
                  configMap: {name: jobset-ddp}
