{{/*
Workloads outlive an uninstall, so their owners' roles do too. Helm also keeps such a role when an upgrade drops it, and
so aggregateRoles=false empties the roles instead.
*/}}
{{- if and .Values.rbacEnable (not .Values.singleNamespaceInstall) }}
{{- $read := list "get" "list" "watch" }}
{{- $write := list "create" "update" "patch" "delete" "deletecollection" }}
{{- /* Kubernetes adds view to edit, and edit to admin. */}}
{{- range $role, $verbs := dict "view" $read "edit" (concat $read $write) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "heliostat.fullname" $ }}-{{ $role }}
  labels:
    {{- include "heliostat.labels" $ | nindent 4 }}
    app.kubernetes.io/component: user-roles
{{- if not $.Values.aggregateRoles }}
rules: []
{{- else }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
  annotations:
    helm.sh/resource-policy: keep
rules:
  {{- range $group, $plurals := include "heliostat.kinds" $ | fromYaml }}
  - apiGroups: [{{ $group }}]
    resources: [{{ join ", " $plurals }}]
    verbs: [{{ join ", " $verbs }}]
  - apiGroups: [{{ $group }}]
    resources: [{{ join "/status, " $plurals }}/status]
    verbs: [get]
  {{- end }}
  {{- /* view and edit may read pods/log. Only the operator writes a record. */}}
  - apiGroups: [heliostat.dev]
    resources: [runs, runlogs]
    verbs: [{{ eq $role "edit" | ternary (append $read "delete") $read | join ", " }}]
{{- end }}
{{- end }}
{{- /* Kubernetes' own edit has every right here that is not about our kinds, so the aggregation adds no other. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "heliostat.fullname" . }}-researcher
  labels:
    {{- include "heliostat.labels" . | nindent 4 }}
    {{- if .Values.aggregateRoles }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  {{- range $group, $plurals := include "heliostat.kinds" . | fromYaml }}
  - apiGroups: [{{ $group }}]
    resources: [{{ join ", " $plurals }}]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  - apiGroups: [heliostat.dev]
    resources: [runs, runlogs]
    verbs: [get, list, watch]
  {{- /* A job's code is in Secrets, and so is the token of Ray's dashboard. Adding an owner needs delete. */}}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  {{- /* create is for the dry runs before a job starts. */}}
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
{{- if and .Values.aggregateRoles (hasKey (include "heliostat.kinds" . | fromYaml) "trainer.kubeflow.org") }}
{{- /* A role in a namespace cannot grant this, and the SDK reads the runtime of every job that it submits. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "heliostat.fullname" . }}-runtimes
  labels:
    {{- include "heliostat.labels" . | nindent 4 }}
rules:
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes]
    verbs: [{{ join ", " $read }}]
{{- end }}
{{- end }}
