{{/* The version of MPIJob to serve. */}}
{{- define "heliostat.mpiJobVersion" -}}
{{- $installed := .Capabilities.APIVersions.Has "kubeflow.org/v2beta1/MPIJob" | ternary "v2beta1" "v1" }}
{{- (.Values.training | default dict).mpiJobVersion | default $installed }}
{{- end }}

{{- define "heliostat.trainingArgs" -}}
{{- $training := .Values.training | default dict }}
{{- range .Values.disabledKinds }}
- {{ print "--disable=" . | quote }}
{{- end }}
{{- with $training.restartScope }}
- --default-restart-scope={{ . }}
{{- end }}
{{- with $training.finishTimeout }}
- {{ print "--default-finish-timeout=" . | quote }}
{{- end }}
{{- if .Values.diagnosis.takeStacks }}
{{- if not .Values.diagnosis.readLogs }}
{{- fail "diagnosis.takeStacks needs diagnosis.readLogs: the operator notices a stall from the logs" }}
{{- end }}
- --take-stacks=true
{{- end }}
{{- if $training.statusServer }}
{{- if .Values.singleNamespaceInstall }}
{{- fail "training.statusServer checks tokens, which singleNamespaceInstall may not; turn one of them off" }}
{{- end }}
- --status-server={{ include "heliostat.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end }}
{{- with $training.waitImage }}
- --pytorch-init-container-image={{ . }}
{{- end }}
{{- end }}
