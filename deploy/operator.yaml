# Written by `cargo xtask generate`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: heliostat-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: heliostat
  namespace: "heliostat-system"
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: heliostat
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [create, get, list, patch, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, httproutes]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets/status]
    verbs: [patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets/finalizers]
    verbs: [update]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [delete, get, list, patch, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs/status, mpijobs/status, mxjobs/status, paddlejobs/status, pytorchjobs/status, tfjobs/status, xgboostjobs/status]
    verbs: [patch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs/finalizers, mpijobs/finalizers, mxjobs/finalizers, paddlejobs/finalizers, pytorchjobs/finalizers, tfjobs/finalizers, xgboostjobs/finalizers]
    verbs: [update]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [ray.io]
    resources: [rayservices]
    verbs: [get, list, patch, watch]
  - apiGroups: [ray.io]
    resources: [raycronjobs]
    verbs: [get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters/status, raycronjobs/status, rayjobs/status, rayservices/status]
    verbs: [patch]
  - apiGroups: [ray.io]
    resources: [rayclusters/finalizers, raycronjobs/finalizers, rayjobs/finalizers, rayservices/finalizers]
    verbs: [update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: [create, get, list, patch, watch]
  - apiGroups: [route.openshift.io]
    resources: [routes]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [create, get, list, patch, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [create, get, list, patch, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [delete, get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes]
    verbs: [get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs/status]
    verbs: [patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, pods, services]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [""]
    resources: [pods/exec, secrets]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: [create, get, list, patch, watch]
  - apiGroups: [""]
    resources: [pods/resize, pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list]
  - apiGroups: [heliostat.dev]
    resources: [runs]
    verbs: [get, list, create, update, delete]
  - apiGroups: [heliostat.dev]
    resources: [runlogs]
    verbs: [get, create, update, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [6d4f6a47.jobset.x-k8s.io]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [1ca428e5.training-operator.kubeflow.org, mpi-operator]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ray-operator-leader]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [trainer.kubeflow.org]
    verbs: [list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: heliostat-edit
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: user-roles
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  annotations:
    helm.sh/resource-policy: keep
rules:
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets/status]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mxjobs, mpijobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs/status, tfjobs/status, xgboostjobs/status, paddlejobs/status, jaxjobs/status, mxjobs/status, mpijobs/status]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices, raycronjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ray.io]
    resources: [rayclusters/status, rayjobs/status, rayservices/status, raycronjobs/status]
    verbs: [get]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes, trainjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes/status, trainingruntimes/status, trainjobs/status]
    verbs: [get]
  - apiGroups: [heliostat.dev]
    resources: [runs, runlogs]
    verbs: [get, list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: heliostat-view
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: user-roles
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  annotations:
    helm.sh/resource-policy: keep
rules:
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets/status]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mxjobs, mpijobs]
    verbs: [get, list, watch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs/status, tfjobs/status, xgboostjobs/status, paddlejobs/status, jaxjobs/status, mxjobs/status, mpijobs/status]
    verbs: [get]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices, raycronjobs]
    verbs: [get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters/status, rayjobs/status, rayservices/status, raycronjobs/status]
    verbs: [get]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes, trainjobs]
    verbs: [get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes/status, trainingruntimes/status, trainjobs/status]
    verbs: [get]
  - apiGroups: [heliostat.dev]
    resources: [runs, runlogs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: heliostat-researcher
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mxjobs, mpijobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices, raycronjobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes, trainjobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [heliostat.dev]
    resources: [runs, runlogs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [get, list, watch, create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [pods/log, pods/proxy, namespaces, configmaps, persistentvolumeclaims, serviceaccounts]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [events, resourcequotas, limitranges]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: heliostat-runtimes
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: heliostat
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: heliostat
subjects:
  - kind: ServiceAccount
    name: heliostat
    namespace: "heliostat-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: heliostat-leader
  namespace: "heliostat-system"
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [heliostat-leader]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: heliostat-leader
  namespace: "heliostat-system"
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: heliostat-leader
subjects:
  - kind: ServiceAccount
    name: heliostat
    namespace: "heliostat-system"
---
apiVersion: v1
kind: Service
metadata:
  name: heliostat
  namespace: "heliostat-system"
  labels:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/instance: heliostat
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: heliostat
  namespace: "heliostat-system"
  labels:
    app.kubernetes.io/instance: heliostat
    app.kubernetes.io/name: heliostat
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: heliostat
      app.kubernetes.io/instance: heliostat
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: heliostat
        app.kubernetes.io/name: heliostat
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: heliostat
      enableServiceLinks: false
      containers:
        - name: heliostat
          args:
            - operator
            - --enable-leader-election=true
            - --log-stdout-encoder=json
            - "--history-max-age=30d"
            - "--history-max-runs=5000"
            - "--history-max-runs-per-namespace=1000"
            - "--history-max-size=128Mi"
            - "--history-max-size-per-namespace=32Mi"
            - --default-restart-scope=Pod
          image: "localhost/heliostat:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: HELIOSTAT_OWN_IMAGE
              value: localhost/heliostat:0.1.0
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          ports:
            - name: http
              containerPort: 8080
            - name: health
              containerPort: 8082
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            failureThreshold: 5
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            failureThreshold: 5
            periodSeconds: 2
            timeoutSeconds: 5
