{{/* With --reuse-values, an upgrade from a release without the history has no such values. */}}
{{- define "heliostat.hasHistory" -}}
{{- if dig "enabled" true (.Values.history | default dict) }}true{{ end }}
{{- end }}

{{- define "heliostat.historyArgs" -}}
{{- if not (include "heliostat.hasHistory" .) }}
- --history=false
{{- else }}
{{- range $name, $value := omit (.Values.history | default dict) "enabled" }}
{{- with $value }}
- {{ printf "--history-%s=%v" (kebabcase $name) (kindIs "float64" . | ternary (int64 .) .) | quote }}
{{- end }}
{{- end }}
{{- if not .Values.diagnosis.readLogs }}
- --history-logs=false
{{- end }}
{{- end }}
{{- end }}
