{{/* Not empty if the MPI Operator's CRD holds the name that ours would have. */}}
{{- define "heliostat.hasMpiOperator" -}}
{{- if .Capabilities.APIVersions.Has "kubeflow.org/v2beta1/MPIJob" }}true{{ end }}
{{- end }}

{{- define "heliostat.trainingArgs" -}}
{{- $training := .Values.training | default dict }}
{{- range .Values.disabledKinds }}
- {{ print "--disable=" . | quote }}
{{- end }}
{{- if include "heliostat.hasMpiOperator" . }}
- --disable=MPIJob
{{- end }}
{{- with $training.restartScope }}
- --default-restart-scope={{ . }}
{{- end }}
{{- with $training.finishTimeout }}
- {{ print "--default-finish-timeout=" . | quote }}
{{- end }}
{{- with $training.waitImage }}
- --pytorch-init-container-image={{ . }}
{{- end }}
{{- end }}

{{- define "heliostat.trainingNotes" -}}
{{- if include "heliostat.hasMpiOperator" . }}
The MPI Operator's CRD holds the name mpijobs.kubeflow.org. Heliostat leaves it alone, and does not serve MPIJob.
{{- end }}
{{- end }}
