{{/*
The chart has no crds/ folder: Helm never upgrades that, and Helm 4 stops if another operator's CRDs are there.
Nor are they templates, which an uninstall would delete with every workload.
*/}}
{{- define "heliostat.hookMetadata" -}}
labels:
  {{- include "heliostat.labels" .root | nindent 2 }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.crdUpgrade.enabled }}
{{- $name := printf "%s-crd-upgrade" (include "heliostat.fullname" .) }}
{{- /* Releases of one name in different namespaces must not share cluster-wide objects. */}}
{{- $clusterWideName := printf "%s-%s" $name .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "heliostat.hookMetadata" (dict "root" . "weight" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterWideName }}
  {{- include "heliostat.hookMetadata" (dict "root" . "weight" 0) | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    {{- /* A server-side apply of a missing CRD is checked as a create, with its name. */}}
    verbs: [get, patch, create]
    resourceNames:
      - runs.heliostat.dev
      - runlogs.heliostat.dev
      {{- range $group, $plurals := include "heliostat.kinds" . | fromYaml }}
      {{- range $plurals }}
      - {{ . }}.{{ $group }}
      {{- end }}
      {{- end }}
  {{- if hasKey (include "heliostat.kinds" . | fromYaml) "trainer.kubeflow.org" }}
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterWideName }}
  {{- include "heliostat.hookMetadata" (dict "root" . "weight" 1) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $clusterWideName }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "heliostat.hookMetadata" (dict "root" . "weight" 2) | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      {{- /* Not the operator's labels: its Service would select this pod. */}}
      labels:
        {{- merge (dict "app.kubernetes.io/name" $name) (.Values.labels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "heliostat.podSettings" . | nindent 6 }}
      containers:
        - name: crd-upgrade
          args:
            - crds
            - --apply
            {{- range .Values.disabledKinds }}
            - {{ print "--disable=" . | quote }}
            {{- end }}
            {{- with (.Values.training | default dict).mpiJobVersion }}
            - --mpijob-version={{ . }}
            {{- end }}
          {{- include "heliostat.containerSettings" . | nindent 10 }}
{{- end }}
