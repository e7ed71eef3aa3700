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
