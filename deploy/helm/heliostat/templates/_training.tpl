{{- define "heliostat.trainingRules" -}}
{{- end }}

{{- define "heliostat.trainingArgs" -}}
{{- end }}
