# Two ranks train a linear model. One rank's data has slope 1 and the other's has slope 2, so together they learn 1.5.
# The image exists only in the project's local test cluster. Elsewhere, use an image with MXNet.
# To see the result:
#   kubectl logs mxnet-servers-worker-0
apiVersion: v1
kind: ConfigMap
metadata:
  name: mxnet-servers
data:
  train.py: |
    # In the scheduler and server pods, this import runs the server and blocks until the workers are done.
    import mxnet as mx

    store = mx.kv.create("dist_sync")
    rank, size = store.rank, store.num_workers
    x = mx.nd.linspace(-1, 1, 64)
    y = (rank + 1) * x

    slope = mx.nd.zeros(1)
    slope.attach_grad()
    store.init("slope", slope)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, rescale_grad=1 / size))
    for _ in range(50):
        with mx.autograd.record():
            loss = ((slope * x - y) ** 2).mean()
        loss.backward()
        store.push("slope", slope.grad)
        store.pull("slope", out=slope)
    print(f"rank {rank} of {size} learned the slope {slope.asscalar():.3f}", flush=True)
---
apiVersion: kubeflow.org/v1
kind: MXJob
metadata:
  name: mxnet-servers
spec:
  jobMode: MXTrain
  mxReplicaSpecs:
    Scheduler:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: mxnet
              image: lab/mxnet:1.9.1
              command: [python, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: mxnet-servers}
    Server:
      replicas: 1
      template: *pod
    Worker:
      replicas: 2
      template: *pod
