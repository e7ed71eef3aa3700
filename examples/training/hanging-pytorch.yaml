# Three ranks train, until rank 2 waits for a file that never comes. Within a minute, the job is reported as stalled:
#   kubectl get pytorchjob hanging
#   heliostat stacks pytorchjob/hanging
# To let it go on:
#   kubectl exec hanging-worker-1 -- touch /tmp/shard-25
apiVersion: v1
kind: ConfigMap
metadata:
  name: hanging
data:
  train.py: |
    import os
    import time

    import torch
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel


    def load_batch(step):
        shard = f"/tmp/shard-{step}"
        while step == 25 and dist.get_rank() == 2 and not os.path.exists(shard):
            time.sleep(1)
        time.sleep(0.7)
        return torch.rand(64, 1)


    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for step in range(50):
        x = load_batch(step)
        loss = torch.nn.functional.mse_loss(model(x), 2 * x)
        total = loss.detach().clone()
        dist.all_reduce(total)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            print(f"step {step}: loss {total.item():.4f}")
    dist.destroy_process_group()
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: hanging
spec:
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
              configMap: {name: hanging}
    Worker:
      replicas: 2
      template: *pod
