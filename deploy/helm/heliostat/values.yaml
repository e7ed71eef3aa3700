# Values that also exist in KubeRay's chart have the same meaning here.

image:
  # The repository that you pushed the image to.
  repository: localhost/heliostat
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
# Sets the label app.kubernetes.io/component on the Deployment and its pods.
componentOverride: ""

# More than one replica requires leader election. Only the leader reconciles; the other replicas stand by.
replicas: 1
leaderElectionEnabled: true

# The namespaces to watch. Empty means all namespaces, or only the release's namespace with singleNamespaceInstall.
watchNamespace: []
# Grant Roles in the watched namespaces instead of a ClusterRole.
singleNamespaceInstall: false
# Reach Ray through the API server instead of by pod IP. Grants the operator pods/proxy.
useKubernetesProxy: false

# Reconcile workloads even if KubeRay or the Training Operator appears to be running. Two operators that reconcile the
# same RayCluster can give it two head pods.
ignoreUpstreamOperators: false

# Kinds not to reconcile, such as [MPIJob]. `ray` means all Ray kinds, and `training` all the others. The chart does
# not install or upgrade their CRDs, and omits the permissions that only they need.
disabledKinds: []

training:
  # What restarts when a rank fails: Pod or Job. The annotation heliostat.dev/restart-scope overrides this.
  restartScope: Pod
  # How long a job waits for its other ranks after its master, chief or other leading rank has succeeded. Empty means
  # 2m, or 30m for a TFJob's evaluator. The annotation heliostat.dev/finish-timeout overrides this.
  finishTimeout: ""
  # The image of the init container in which PyTorch workers wait for the master. It must have a shell. Empty means the
  # job's own image.
  waitImage: ""
  # The MPIJob API to serve: v1 (the Training Operator's) or v2beta1 (the MPI Operator's). Empty means the installed
  # one, or v1 if neither is installed.
  mpiJobVersion: ""
  # Let TrainJobs report their progress into status.trainerStatus. Opens port 10443 on the operator's Service, and
  # grants the operator tokenreviews.
  statusServer: false

batchScheduler:
  # The gang scheduler: volcano, yunikorn, scheduler-plugins or kai-scheduler.
  name: ""
  # true is the same as `name: volcano`.
  enabled: false
# The gang scheduler for training jobs: volcano, or the scheduler name of your scheduler-plugins installation. Any value
# other than volcano is taken to be such a name. Empty means batchScheduler.name.
gangSchedulerName: ""

# KubeRay's feature gates, as a list of {name, enabled}. Gates that guard a manifest field are on by default.
featureGates: []

# Defaults for the heliostat.dev annotations: startDeadline for heliostat.dev/start-deadline, and so on. Empty means the
# operator's built-in default.
defaults:
  startDeadline: ""
  nodeLossTimeout: ""
  upgradeStrategy: ""
  maxUnavailable: ""
  drainTimeout: ""
  idleTimeout: ""
  stallTimeout: ""
  # token or disabled. Applies to a cluster without authOptions if neither rayVersion nor the image tag gives its Ray
  # version. It has no annotation.
  authMode: ""

# Variables, labels, annotations and sidecars to add to every Ray pod. Applied only if enabled is true.
configuration:
  enabled: false
  defaultContainerEnvs: []
  defaultPodLabels: {}
  defaultPodAnnotations: {}
  headSidecarContainers: []
  workerSidecarContainers: []

diagnosis:
  # Let the operator read pods' logs. Without logs, it does not notice a stalled job, and cannot tell a DNS failure from
  # a firewall, or one cause of a crash from another.
  readLogs: true
  # Let the operator take the stacks of a stalled training job, and name the odd rank's file, line and function in the
  # job's status. Grants the operator pods/ephemeralcontainers, with which it could run anything in any pod.
  takeStacks: false
# The Run that each job and RayCluster leaves behind, with the last lines of its logs. Saving logs needs
# diagnosis.readLogs.
history:
  enabled: true
  # Past a limit, the oldest successes are deleted first.
  maxRuns: 5000
  maxRunsPerNamespace: 1000
  maxSize: 128Mi
  maxSizePerNamespace: 32Mi
  maxAge: 30d
  # Also store records and whole logs in s3://, gs:// or az://NAME/FOLDER. Give the credentials in env, or through
  # serviceAccount.annotations.
  bucket: ""

# Quote pod logs in status and Events. More users can usually read those than can read pods/log. The annotation
# heliostat.dev/logs-in-status overrides this.
logsInStatus: false

# Create the operator's roles and bindings.
rbacEnable: true
# With singleNamespaceInstall, create the Roles in the watched namespaces.
crNamespacedRbacEnable: true
# Add the workload kinds to Kubernetes' view, edit and admin roles, through two aggregated ClusterRoles. Like the
# workloads, those ClusterRoles stay after an uninstall. Has no effect with singleNamespaceInstall.
aggregateRoles: true
serviceAccount:
  create: true
  # Defaults to the release's full name.
  name: ""
  annotations: {}

crdUpgrade:
  # Run a hook Job that creates or upgrades the CRDs before each install and upgrade. The Job's temporary ClusterRole
  # covers only these CRDs. If you disable the hook, apply crds.yaml yourself.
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
  # Export the kuberay_* metrics, which add series for each Ray workload.
  enabled: true
  # serviceMonitor and prometheusRule need the Prometheus Operator's CRDs. An empty namespace means the release's
  # namespace.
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
  # A ConfigMap with a dashboard, labelled for the sidecar of Grafana's chart.
  grafanaDashboard:
    enabled: false
    additionalLabels: {}
    namespace: ""

# The Service that exposes /metrics.
service:
  type: ClusterIP
  port: 8080

# Labels for the operator's Deployment and pods.
labels: {}
# Annotations for the operator's pods.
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
