{{- /* GKE admits a system priority class only where a quota names it. This one limits nothing. */}}
{{- $wanted := dict .Release.Namespace (list .Values.priorityClassName) }}
{{- with (include "nodeward.cluster" . | fromYaml).reboot.pod }}
{{- $class := dig "priorityClassName" "system-node-critical" . }}
{{- $_ := set $wanted .namespace (append (get $wanted .namespace | default list) $class) }}
{{- end }}
{{- range $namespace, $classes := $wanted }}
{{- $system := list }}
{{- range uniq $classes }}
{{- if hasPrefix "system-" (toString .) }}
{{- $system = append $system . }}
{{- end }}
{{- end }}
{{- if and $system $.Values.priorityQuota.create }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "nodeward.name" $ }}-priority.{{ $.Release.Namespace }}
  namespace: {{ quote $namespace }}
  labels: {{- include "nodeward.labels" $ | nindent 4 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ toJson $system }}}
{{- end }}
{{- end }}
