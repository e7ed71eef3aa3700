# Counts the primes below one billion on a Ray cluster that is created for this job. To see the result:
#   kubectl logs job/count-primes
apiVersion: v1
kind: ConfigMap
metadata:
  name: count-primes
data:
  count_primes.py: |
    import math
    import socket
    import time
    from collections import Counter

    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    LIMIT = 1_000_000_000
    SEGMENT = 10_000_000
    WORKERS = 2


    def sieve(start: int, stop: int, divisors: list[int]) -> bytearray:
        """One byte for each number from start up to stop: 1 unless it is a proper multiple of a divisor."""
        flags = bytearray([1]) * (stop - start)
        for divisor in divisors:
            first = max(divisor * divisor, start + -start % divisor)
            flags[first - start :: divisor] = bytes(len(range(first, stop, divisor)))
        return flags


    @ray.remote(num_cpus=1)
    def count_primes(start: int, stop: int, divisors: list[int]) -> tuple[str, int]:
        return socket.gethostname(), sieve(start, stop, divisors).count(1)


    def wait_for_workers() -> list[str]:
        while True:
            nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
            if len(nodes) >= WORKERS:
                return nodes
            time.sleep(0.5)


    def main() -> None:
        ray.init()
        workers = wait_for_workers()
        candidates = list(range(2, math.isqrt(LIMIT) + 1))
        divisors = [n for n, is_prime in zip(candidates, sieve(2, candidates[-1] + 1, candidates)) if is_prime]

        # Pin the tasks to workers. Otherwise Ray could give every task to the first worker that is free.
        tasks = []
        for index, start in enumerate(range(0, LIMIT, SEGMENT)):
            worker = NodeAffinitySchedulingStrategy(workers[index % len(workers)], soft=False)
            tasks.append(count_primes.options(scheduling_strategy=worker).remote(max(start, 2), start + SEGMENT, divisors))

        primes: Counter[str] = Counter()
        segments: Counter[str] = Counter()
        for pod, count in ray.get(tasks):
            primes[pod] += count
            segments[pod] += 1
        for pod in sorted(primes):
            print(f"Pod {pod} sieved {segments[pod]} segments and found {primes[pod]:,} primes")
        print(f"There are {sum(primes.values()):,} primes below {LIMIT:,}")


    if __name__ == "__main__":
        main()
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: count-primes
spec:
  entrypoint: python /opt/job/count_primes.py
  runtimeEnvYAML: |
    env_vars:
      RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO: "0" # Ray warns at every start unless this is set
  # Keep the cluster for ten minutes after the job ends, so that you can inspect it.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: 2.55.1
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # keeps tasks off the head
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.55.1
              resources:
                requests: { cpu: 500m, memory: 2Gi }
                limits: { memory: 3Gi }
              volumeMounts:
                - { name: code, mountPath: /opt/job }
          volumes:
            - name: code
              configMap: { name: count-primes }
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams:
          num-cpus: "1"
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.55.1
                resources:
                  requests: { cpu: 250m, memory: 512Mi }
                  limits: { memory: 1Gi }
