{{/* What the Ray kinds that are served need, beyond pods and Services. Each of them needs RayCluster. */}}
{{- define "heliostat.rayRules" -}}
{{- $served := get (include "heliostat.kinds" . | fromYaml) "ray.io" }}
{{- if $served -}}
- apiGroups: [ray.io]
  resources: [{{ join ", " $served }}]
  verbs: [get, list, watch]
- apiGroups: [ray.io]
  resources: [{{ without $served "raycronjobs" | join ", " }}]
  verbs: [patch]
- apiGroups: [ray.io]
  resources: [{{ join "/status, " $served }}/status]
  verbs: [patch]
- apiGroups: [ray.io]
  resources: [{{ join "/finalizers, " $served }}/finalizers]
  verbs: [update]
{{- if or (has "rayjobs" $served) (has "rayservices" $served) }}
- apiGroups: [ray.io]
  resources: [rayclusters]
  verbs: [create, delete]
{{- end }}
{{- if has "rayjobs" $served }}
- apiGroups: [ray.io]
  resources: [rayjobs]
  verbs: [delete]
{{- end }}
{{- if has "raycronjobs" $served }}
- apiGroups: [ray.io]
  resources: [rayjobs]
  verbs: [get, list, watch, create]
{{- end }}
{{- if has "rayservices" $served }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways, httproutes]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- if .Values.useKubernetesProxy }}
- apiGroups: [""]
  resources: [pods/proxy]
  verbs: [get, create, update]
{{- end }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [route.openshift.io]
  resources: [routes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [pods/resize]
  verbs: [patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create]
- apiGroups: [cert-manager.io]
  resources: [issuers, certificates]
  verbs: [get, list, watch, create, patch]
{{- end }}
{{- end }}
