{{- define "heliostat.monitoringMetadata" -}}
name: {{ include "heliostat.fullname" .root }}
namespace: {{ .values.namespace | default .root.Release.Namespace | quote }}
labels:
  {{- merge (dict) (.values.additionalLabels | default dict) (include "heliostat.labels" .root | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "heliostat.monitoringMetadata" (dict "root" $ "values" .) | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace | quote }}]
  selector:
    matchLabels:
      {{- include "heliostat.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      honorLabels: {{ .honorLabels }}
{{- end }}
{{- end }}

{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
{{- /* The Prometheus Operator names a job after its Service. Without honorLabels, it renames a workload's namespace. */}}
{{- $job := printf "job=%q" (include "heliostat.fullname" $) }}
{{- $own := printf "%s, namespace=%q" $job $.Release.Namespace }}
{{- $namespace := $.Values.metrics.serviceMonitor.honorLabels | ternary "namespace" "exported_namespace" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "heliostat.monitoringMetadata" (dict "root" $ "values" .) | nindent 2 }}
spec:
  {{- $.Files.Get "alerts.yaml" | replace "$JOB" $job | replace "$OWN" $own | replace "$NAMESPACE" $namespace | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.metrics.grafanaDashboard }}
{{- if .enabled }}
{{- $values := merge (dict "additionalLabels" (merge (dict) (.additionalLabels | default dict) (dict "grafana_dashboard" "1"))) . }}
{{- $job := printf `job=\"%s\"` (include "heliostat.fullname" $) }}
{{- $namespace := $.Values.metrics.serviceMonitor.honorLabels | ternary "namespace" "exported_namespace" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "heliostat.monitoringMetadata" (dict "root" $ "values" $values) | nindent 2 }}
data:
  heliostat.json: |
    {{- $.Files.Get "dashboard.json" | replace "$JOB" $job | replace "$NAMESPACE" $namespace | trim | nindent 4 }}
{{- end }}
{{- end }}
