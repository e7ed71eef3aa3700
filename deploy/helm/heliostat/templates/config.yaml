{{- if .Values.configuration.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "heliostat.fullname" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "heliostat.labels" . | nindent 4 }}
data:
  config.yaml: |
    apiVersion: config.ray.io/v1alpha1
    kind: Configuration
    {{- omit .Values.configuration "enabled" | toYaml | nindent 4 }}
{{- end }}
