{{/* What a RayService needs beyond a RayCluster's rules. */}}
{{- define "heliostat.serveRules" -}}
- apiGroups: [ray.io]
  resources: [rayservices]
  verbs: [get, list, watch, patch]
- apiGroups: [ray.io]
  resources: [rayservices/status]
  verbs: [patch]
- apiGroups: [ray.io]
  resources: [rayservices/finalizers]
  verbs: [update]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways, httproutes]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
