{{/* The entries of kinds.yaml that disabledKinds leaves, as a YAML list. */}}
{{- define "heliostat.enabledKinds" -}}
{{- $disabled := .Values.disabledKinds | default list | join "," | lower | splitList "," | compact }}
{{- $enabled := list }}
{{- $known := list }}
{{- range .Files.Get "kinds.yaml" | fromYamlArray }}
{{- $known = concat $known .words }}
{{- $isDisabled := and (eq .name "MPIJob") (ne .version (include "heliostat.mpiJobVersion" $)) }}
{{- range .words }}{{ $isDisabled = or $isDisabled (has . $disabled) }}{{ end }}
{{- if not $isDisabled }}
{{- $enabled = append $enabled . }}
{{- end }}
{{- end }}
{{- range $disabled }}
{{- if not (has . $known) }}
{{- fail (printf "disabledKinds has %q, which is not one of %s" . (uniq $known | join ", ")) }}
{{- end }}
{{- end }}
{{- toYaml $enabled }}
{{- end }}

{{/* The plural of each enabled kind, by group. A group with none is left out. */}}
{{- define "heliostat.kinds" -}}
{{- $groups := dict }}
{{- range include "heliostat.enabledKinds" . | fromYamlArray }}
{{- $_ := set $groups .group (append (get $groups .group | default list) .plural) }}
{{- end }}
{{- toYaml $groups }}
{{- end }}

{{/* Stops the installation if the enabled kinds cannot work. */}}
{{- define "heliostat.checkKinds" -}}
{{- $enabled := include "heliostat.enabledKinds" . | fromYamlArray }}
{{- if not $enabled }}
{{- fail "disabledKinds names every kind; take one out" }}
{{- end }}
{{- $names := list }}
{{- range $enabled }}{{ $names = append $names .name }}{{ end }}
{{- range $enabled }}
{{- if and .requires (not (has .requires $names)) }}
{{- fail (printf "%s needs %s; in disabledKinds, name %s too or take %s out" .name .requires .name .requires) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The permissions of the enabled kinds, with one rule for each group and set of verbs. */}}
{{- define "heliostat.kindRules" -}}
{{- $verbs := dict }}
{{- range include "heliostat.enabledKinds" . | fromYamlArray }}
{{- range .permissions }}
{{- $key := printf "%s %s" .group .resource }}
{{- $_ := set $verbs $key (concat (get $verbs $key | default list) .verbs | uniq | sortAlpha) }}
{{- end }}
{{- end }}
{{- $resources := dict }}
{{- range $key, $list := $verbs }}
{{- $rule := printf "%s|%s" (splitList " " $key | first) (join ", " $list) }}
{{- $_ := set $resources $rule (append (get $resources $rule | default list) (splitList " " $key | last)) }}
{{- end }}
{{- range $rule, $list := $resources }}
- apiGroups: [{{ splitList "|" $rule | first | default `""` }}]
  resources: [{{ join ", " $list }}]
  verbs: [{{ splitList "|" $rule | last }}]
{{- end }}
{{- end }}
