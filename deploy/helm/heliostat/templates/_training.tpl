{{/* Not empty if the MPI Operator's CRD holds the name that ours would have. */}}
{{- define "heliostat.hasMpiOperator" -}}
{{- if .Capabilities.APIVersions.Has "kubeflow.org/v2beta1/MPIJob" }}true{{ end }}
{{- end }}

{{/* The plurals of the training kinds that are served, separated by commas. */}}
{{- define "heliostat.trainingResources" -}}
{{- $disabled := .Values.disabledKinds | default list | join "," | lower | splitList "," }}
{{- if include "heliostat.hasMpiOperator" . }}
{{- $disabled = append $disabled "mpijob" }}
{{- end }}
{{- $served := list }}
{{- range list "pytorchjob" "tfjob" "mpijob" "xgboostjob" "paddlejob" "jaxjob" "mxjob" }}
{{- if not (or (has "training" $disabled) (has . $disabled) (has (print . "s") $disabled)) }}
{{- $served = append $served (print . "s") }}
{{- end }}
{{- end }}
{{- join "," $served }}
{{- end }}

{{- define "heliostat.trainingRules" -}}
{{- $served := include "heliostat.trainingResources" . | splitList "," | compact }}
{{- if $served -}}
- apiGroups: [kubeflow.org]
  resources: [{{ join ", " $served }}]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [kubeflow.org]
  resources: [{{ join "/status, " $served }}/status]
  verbs: [patch]
- apiGroups: [kubeflow.org]
  resources: [{{ join "/finalizers, " $served }}/finalizers]
  verbs: [update]
- apiGroups: [""]
  resources: [services]
  verbs: [delete]
{{- end }}
{{- if has "pytorchjobs" $served }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- if has "mpijobs" $served }}
- apiGroups: [""]
  resources: [configmaps, serviceaccounts]
  verbs: [get, list, watch, create, patch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, patch]
{{- /* Never used by the operator, which may grant launchers only what it holds. */}}
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [create, get]
{{- end }}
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
