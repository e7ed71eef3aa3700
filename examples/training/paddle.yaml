# Two ranks train a linear model. One rank's data has slope 1 and the other's has slope 2, so together they learn 1.5.
# To see the result:
#   kubectl logs paddle-collective-worker-0
apiVersion: v1
kind: ConfigMap
metadata:
  name: paddle-collective
data:
  train.py: |
    import os

    import paddle
    import paddle.distributed as dist

    os.environ["PADDLE_DISTRI_BACKEND"] = "gloo"
    dist.init_parallel_env()
    rank, size = dist.get_rank(), dist.get_world_size()
    x = paddle.linspace(-1, 1, 64)
    y = (rank + 1) * x

    slope = paddle.zeros([1])
    for _ in range(50):
        slope.stop_gradient = False
        (gradient,) = paddle.grad(paddle.mean((slope * x - y) ** 2), slope)
        dist.all_reduce(gradient)
        slope = (slope - 0.5 * gradient / size).detach()
    print(f"rank {rank} of {size} learned the slope {slope.item():.3f}")
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: paddle-collective
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: paddle
              image: paddlepaddle/paddle:3.0.0
              command: [python, -m, paddle.distributed.launch, --log_dir, /tmp/log, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: paddle-collective}
