{{- if and (gt (int .Values.replicas) 1) (not .Values.leaderElectionEnabled) }}
{{- fail "several replicas without leader election would all act at once; set replicas=1 or leaderElectionEnabled=true" }}
{{- end }}
{{- if hasSuffix "kuberay/operator" .Values.image.repository }}
{{- fail "image.repository names KubeRay's image; set it to Heliostat's, and image.tag to Heliostat's version or to nothing" }}
{{- end }}
{{- include "heliostat.checkKinds" . }}
{{- $labels := merge (include "heliostat.labels" . | fromYaml) (.Values.labels | default dict) }}
{{- with .Values.componentOverride }}
{{- $_ := set $labels "app.kubernetes.io/component" . }}
{{- end }}
{{- $annotations := .Values.annotations | default dict | deepCopy }}
{{- if .Values.configuration.enabled }}
{{- /* The file is read at start, so a change must restart the operator. */}}
{{- $_ := set $annotations "checksum/config" (toYaml .Values.configuration | sha256sum) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "heliostat.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.leaderElectionEnabled }}
    {{- /* The old operator works until the new one is ready, so a bad image stops nothing. */}}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "heliostat.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $labels | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "heliostat.serviceAccount" . }}
      {{- include "heliostat.podSettings" . | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .Values.configuration.enabled }}
      volumes:
        - name: config
          configMap:
            name: {{ include "heliostat.fullname" . }}-config
      {{- end }}
      containers:
        - name: heliostat
          args:
            - operator
            - --enable-leader-election={{ .Values.leaderElectionEnabled }}
            - --log-stdout-encoder={{ .Values.logging.stdoutEncoder }}
            {{- with include "heliostat.watchedNamespaces" . }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- if not .Values.metrics.enabled }}
            - --enable-metrics=false
            {{- end }}
            {{- if .Values.ignoreUpstreamOperators }}
            - --ignore-upstream-operators=true
            {{- end }}
            {{- if .Values.useKubernetesProxy }}
            - --use-kubernetes-proxy=true
            {{- end }}
            {{- with .Values.batchScheduler.name | default (ternary "volcano" "" .Values.batchScheduler.enabled) }}
            - --batch-scheduler={{ . }}
            {{- end }}
            {{- with .Values.gangSchedulerName }}
            - --gang-scheduler-name={{ . }}
            {{- end }}
            {{- with .Values.featureGates }}
            - --feature-gates={{ range . }}{{ .name }}={{ .enabled }},{{ end }}
            {{- end }}
            {{- range $name, $value := .Values.defaults }}
            {{- /* YAML reads a bare off as false. */}}
            {{- with kindIs "bool" $value | ternary "off" $value }}
            - --default-{{ kebabcase $name }}={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.logsInStatus }}
            - --default-logs-in-status=true
            {{- end }}
            {{- if .Values.configuration.enabled }}
            - --config=/etc/heliostat/config.yaml
            {{- end }}
            {{- with include "heliostat.historyArgs" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- with include "heliostat.trainingArgs" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
          {{- include "heliostat.containerSettings" . | nindent 10 }}
          {{- if .Values.configuration.enabled }}
          volumeMounts:
            - name: config
              mountPath: /etc/heliostat
              readOnly: true
          {{- end }}
          ports:
            - name: http
              containerPort: 8080
            - name: health
              containerPort: 8082
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            {{- with .Values.livenessProbe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            {{- with .Values.readinessProbe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
