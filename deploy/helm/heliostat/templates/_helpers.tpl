{{- define "heliostat.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough to take a suffix and still be a label value. */}}
{{- define "heliostat.fullname" -}}
{{- $name := include "heliostat.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $joined | trunc 51 | trimSuffix "-" }}
{{- end }}

{{- define "heliostat.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "heliostat.fullname" .) }}
{{- end }}

{{- define "heliostat.selector" -}}
app.kubernetes.io/name: {{ include "heliostat.name" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "heliostat.labels" -}}
{{ include "heliostat.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The values of KubeRay's chart that are set, and that mean nothing here. */}}
{{- define "heliostat.ignoredValues" -}}
{{- $set := list }}
{{- range $name := list "operatorCommand" "reconcileConcurrency" "kubeClient" }}
{{- if get $.Values $name }}{{ $set = append $set $name }}{{ end }}
{{- end }}
{{- range $name := list "fileEncoder" "baseDir" "fileName" "sizeLimit" }}
{{- if get $.Values.logging $name }}{{ $set = append $set (print "logging." $name) }}{{ end }}
{{- end }}
{{- join ", " $set }}
{{- end }}

{{/* Comma-separated; empty for all. */}}
{{- define "heliostat.watchedNamespaces" -}}
{{- if .Values.watchNamespace }}
{{- join "," .Values.watchNamespace }}
{{- else if .Values.singleNamespaceInstall }}
{{- .Release.Namespace }}
{{- end }}
{{- end }}

{{/* What the operator's pod and the hook's have in common. */}}
{{- define "heliostat.podSettings" -}}
{{- $settings := pick .Values "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{- $_ := set $settings "securityContext" .Values.podSecurityContext -}}
enableServiceLinks: false
{{- range $field, $value := $settings }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "heliostat.containerSettings" -}}
{{- $image := printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
image: {{ quote $image }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  {{- prepend (.Values.env | default list) (dict "name" "HELIOSTAT_OWN_IMAGE" "value" $image) | toYaml | nindent 2 }}
{{- range $field, $value := pick .Values "resources" "securityContext" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}
