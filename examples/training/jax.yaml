# Two ranks train a linear model. One rank's data has slope 1 and the other's has slope 2, so together they learn 1.5.
# The image exists only in the project's local test cluster. Elsewhere, use an image with JAX.
# To see the result:
#   kubectl logs jax-mean-worker-0
apiVersion: v1
kind: ConfigMap
metadata:
  name: jax-mean
data:
  train.py: |
    import os

    import jax
    import jax.numpy as jnp
    from jax.experimental.multihost_utils import process_allgather

    rank, size = int(os.environ["PROCESS_ID"]), int(os.environ["NUM_PROCESSES"])
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(f"{os.environ['COORDINATOR_ADDRESS']}:{os.environ['COORDINATOR_PORT']}", size, rank)
    x = jnp.linspace(-1, 1, 64)
    y = (rank + 1) * x

    gradient = jax.jit(jax.grad(lambda slope: jnp.mean((slope * x - y) ** 2)))
    slope = 0.0
    for _ in range(50):
        slope -= 0.5 * float(process_allgather(gradient(slope)).mean())
    print(f"rank {rank} of {size} learned the slope {slope:.3f}")
---
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: jax-mean
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: jax
              image: lab/jax:0.6.2
              command: [python, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: jax-mean}
