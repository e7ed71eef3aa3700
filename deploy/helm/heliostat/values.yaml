# A value that KubeRay's chart also has means the same here.

image:
  # The registry that you pushed the image to.
  repository: localhost/heliostat
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
# The label app.kubernetes.io/component.
componentOverride: ""

# More than one needs leader election; the others stand by.
replicas: 1
leaderElectionEnabled: true

# The namespaces to serve. Empty means all, or with singleNamespaceInstall the release's own.
watchNamespace: []
# Grant Roles in the watched namespaces instead of a ClusterRole.
singleNamespaceInstall: false
# Reach Ray through the API server instead of by pod IP. Grants pods/proxy.
useKubernetesProxy: false

# Serve workloads even while KubeRay or the Training Operator seems to. Two operators can give a cluster two heads.
ignoreUpstreamOperators: false

# Kinds not to serve, such as [MPIJob]. `ray` and `training` each stand for a family. Their CRDs are left alone,
# and the chart grants nothing that only they need.
disabledKinds: []

training:
  # For jobs without the annotation heliostat.dev/restart-scope: Pod or Job.
  restartScope: Pod
  # How long a job waits for its other ranks once the leader has succeeded. Empty means 2m, and 30m for an evaluator.
  finishTimeout: ""
  # An image with a shell, in which PyTorch workers wait for the master. Empty means the job's own.
  waitImage: ""

batchScheduler:
  # The gang scheduler: volcano, yunikorn, scheduler-plugins or kai-scheduler.
  name: ""
  # The same as the name volcano.
  enabled: false
# For training jobs, if not that one: one of those, or the name that scheduler-plugins runs under.
gangSchedulerName: ""

# A list of {name, enabled}. Those that guard a field of a manifest are on unless listed here.
featureGates: []

# For workloads without the heliostat.dev annotation of the same name. Empty means the operator's own default.
defaults:
  startDeadline: ""
  upgradeStrategy: ""
  maxUnavailable: ""
  drainTimeout: ""
  idleTimeout: ""
  # token or disabled, for clusters without authOptions whose Ray release neither rayVersion nor the image's tag tells.
  authMode: ""

# Added to every Ray pod.
configuration:
  enabled: false
  defaultContainerEnvs: []
  defaultPodLabels: {}
  defaultPodAnnotations: {}
  headSidecarContainers: []
  workerSidecarContainers: []

diagnosis:
  # Let the operator read the logs of failing pods. Without this it cannot tell a DNS fault from a firewall, or one
  # crash from another.
  readLogs: true
# Quote lines of pods' logs in status and Events, which more people can read than pods/log. The annotation
# heliostat.dev/logs-in-status overrides it.
logsInStatus: false

# Create the operator's roles and bindings.
rbacEnable: true
# With singleNamespaceInstall, create the Roles in the watched namespaces.
crNamespacedRbacEnable: true
# Let those who have Kubernetes' roles view, edit and admin do the same with workloads. Not with singleNamespaceInstall.
# Like the workloads, these two ClusterRoles stay after an uninstall.
aggregateRoles: true
serviceAccount:
  create: true
  # Defaults to the release's full name.
  name: ""

crdUpgrade:
  # A Job creates or upgrades the CRDs before each install and upgrade. Its short-lived ClusterRole covers these CRDs
  # alone. When this is off, apply crds.yaml yourself.
  enabled: true

logging:
  # json or console
  stdoutEncoder: json

env: []

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

livenessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 5
readinessProbe:
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 5

metrics:
  # Export the kuberay_* series, of which each workload has some.
  enabled: true
  # These two need the Prometheus Operator's CRDs. An empty namespace means the release's.
  serviceMonitor:
    enabled: false
    interval: 30s
    honorLabels: true
    additionalLabels: {}
    namespace: ""
  prometheusRule:
    enabled: false
    additionalLabels: {}
    namespace: ""

# For /metrics.
service:
  type: ClusterIP
  port: 8080

# On the Deployment and its pods.
labels: {}
# On the pods.
annotations: {}

nodeSelector: {}
affinity: {}
tolerations: []
topologySpreadConstraints: []
priorityClassName: ""

podSecurityContext: {}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
