# Two ranks train on different nodes, and save a checkpoint after each step. If a node is lost or drained, or a rank is
# preempted, both ranks restart and resume from the checkpoint. That needs no setting, and spends no retry.
# To follow the steps:
#   kubectl logs --follow resumable-master-0
apiVersion: v1
kind: ConfigMap
metadata:
  name: resumable
data:
  train.py: |
    import os
    import signal
    import sys
    import time

    # A container's first process ignores SIGTERM unless it has a handler, and would use up its grace period.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))

    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    CHECKPOINT = "/checkpoints/latest.pt"


    def log(text):
        print(text, flush=True)
        # A pod's own log is lost with its node.
        with open("/checkpoints/log", "a") as file:
            file.write(f"{time.time():.3f} {text}\n")


    dist.init_process_group("gloo")
    rank = dist.get_rank()
    x = torch.linspace(-1, 1, 64).unsqueeze(1)
    y = (rank + 1) * x

    linear, done = torch.nn.Linear(1, 1), 0
    if os.path.exists(CHECKPOINT):
        weights, done = torch.load(CHECKPOINT)
        linear.load_state_dict(weights)
    model = DistributedDataParallel(linear)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    log(f"rank {rank} starts after step {done}")

    for step in range(done + 1, int(os.environ.get("STEPS", "100")) + 1):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        time.sleep(0.2)  # A real model would compute here.
        if rank == 0:
            torch.save((linear.state_dict(), step), CHECKPOINT + ".new")
            os.replace(CHECKPOINT + ".new", CHECKPOINT)
            log(f"step {step}")

    log(f"rank {rank} learned the slope {linear.weight.item():.3f}")
    dist.barrier()
    dist.destroy_process_group()
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: resumable
spec:
  runPolicy:
    backoffLimit: 1
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {training.kubeflow.org/job-name: resumable}
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
              command: [python, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: code
              configMap: {name: resumable}
            # A network file system that every node has mounted. A ReadWriteMany claim works too.
            - name: checkpoints
              hostPath: {path: /mnt/shared/resumable, type: DirectoryOrCreate}
    Worker:
      replicas: 1
      template: *pod
