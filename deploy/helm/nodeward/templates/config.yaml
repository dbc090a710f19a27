{{- $name := include "nodeward.name" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
data:
  nodeward.yaml: | {{- include "nodeward.config" . | nindent 4 }}
{{- if .Values.policies }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-policies
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" . | nindent 4 }}
data:
  policies.yaml: |
    {{- range .Values.policies }}
    {{- if and (hasKey .spec "unhealthyConditions") (kindIs "invalid" .spec.unhealthyConditions) }}
    {{- fail (printf "The policy %s has unhealthyConditions with no value. List the fault types, or write [] for none." .name) }}
    {{- end }}
    ---
    apiVersion: nodeward.dev/v1
    kind: NodeHealer
    metadata:
      name: {{ .name | quote }}
    spec: {{- toYaml .spec | nindent 6 }}
    {{- end }}
{{- end }}
