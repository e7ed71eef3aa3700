# Two ranks train a linear model. One rank's data has slope 1 and the other's has slope 2, so together they learn 1.5.
# To see the result:
#   kubectl logs tensorflow-mirrored-worker-0
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensorflow-mirrored
data:
  train.py: |
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    rank, size = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
    x = tf.linspace(-1.0, 1.0, 64)
    y = (rank + 1) * x
    with strategy.scope():
        slope = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)


    def step() -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((slope * x - y) ** 2)
        slope.assign_sub(0.5 * tape.gradient(loss, slope))


    for _ in range(50):
        strategy.run(step)
    print(f"rank {rank} of {size} learned the slope {slope.numpy():.3f}")
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tensorflow-mirrored
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.19.0
              command: [python, /code/train.py]
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: tensorflow-mirrored}
