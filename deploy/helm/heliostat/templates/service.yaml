apiVersion: v1
kind: Service
metadata:
  name: {{ include "heliostat.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "heliostat.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "heliostat.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
    {{- if (.Values.training | default dict).statusServer }}
    - name: status
      port: 10443
      targetPort: 10443
    {{- end }}
