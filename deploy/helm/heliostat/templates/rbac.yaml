{{- if .Values.rbacEnable }}
{{- $name := include "heliostat.fullname" . }}

{{- if .Values.singleNamespaceInstall }}
{{- range include "heliostat.watchedNamespaces" . | splitList "," }}
{{- include "heliostat.grant" (dict "root" $ "name" $name "namespace" . "rules" "heliostat.rules") }}
{{- end }}
{{- else }}
{{- include "heliostat.grant" (dict "root" $ "name" $name "rules" "heliostat.rules") }}
{{- end }}

{{- if .Values.leaderElectionEnabled }}
{{- $name = printf "%s-leader" $name }}
{{- include "heliostat.grant" (dict "root" $ "name" $name "namespace" .Release.Namespace "rules" "heliostat.leaseRules") }}
{{- end }}
{{- end }}
