{{/* Everything that the operator may do where it serves workloads. docs/install.md says why. */}}
{{- define "heliostat.rules" -}}
{{ include "heliostat.kindRules" . | trim }}
{{- $groups := include "heliostat.kinds" . | fromYaml }}
{{- if and .Values.useKubernetesProxy (hasKey $groups "ray.io") }}
- apiGroups: [""]
  resources: [pods/proxy]
  verbs: [get, create, update]
{{- end }}
{{- if or .Values.batchScheduler.name .Values.batchScheduler.enabled .Values.gangSchedulerName }}
- apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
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
{{- if include "heliostat.hasHistory" . }}
- apiGroups: [heliostat.dev]
  resources: [runs]
  verbs: [get, list, create, update, delete]
- apiGroups: [heliostat.dev]
  resources: [runlogs]
  verbs: [get, create, update, delete]
{{- end }}
{{- if .Values.diagnosis.readLogs }}
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- end }}
{{- if .Values.diagnosis.takeStacks }}
- apiGroups: [""]
  resources: [pods/ephemeralcontainers]
  verbs: [patch]
{{- end }}
{{- if (.Values.training | default dict).statusServer }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- end }}
{{- if not .Values.singleNamespaceInstall }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}
{{- if not .Values.ignoreUpstreamOperators }}
{{- range $group, $lease := dict "ray.io" "ray-operator-leader" "kubeflow.org" "1ca428e5.training-operator.kubeflow.org, mpi-operator" "jobset.x-k8s.io" "6d4f6a47.jobset.x-k8s.io" "trainer.kubeflow.org" "trainer.kubeflow.org" }}
{{- if hasKey $groups $group }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $lease }}]
  verbs: [list, watch]
{{- end }}
{{- end }}
{{- if not .Values.singleNamespaceInstall }}
{{- /* To tell an upstream operator's pod from one that only has its label. */}}
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
{{- end }}
{{- end }}

{{/* RBAC cannot narrow a POST by name. */}}
{{- define "heliostat.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [heliostat-leader]
  verbs: [get, update]
{{- end }}

{{/* Gives the operator's account the named template `rules`: in `namespace`, or without one everywhere. */}}
{{- define "heliostat.grant" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "heliostat.grantMetadata" . | nindent 2 }}
rules:
  {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "heliostat.grantMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "heliostat.serviceAccount" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "heliostat.grantMetadata" -}}
name: {{ .name }}
{{- with .namespace }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- include "heliostat.labels" .root | nindent 2 }}
{{- end }}
