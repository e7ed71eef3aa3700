{{- define "heliostat.serveRules" -}}
{{- end }}
