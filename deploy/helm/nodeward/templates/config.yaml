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
    {{- $bare := regexFind `"(unhealthyConditions|conditionSources|ladder|days)":null` (toJson .spec) | trimSuffix ":null" }}
    {{- if $bare }}
    {{- fail (printf "The policy %s has %s with no value. List its entries%s." .name $bare (ternary "" ", or write [] for none" (eq $bare `"days"`))) }}
    {{- end }}
    ---
    apiVersion: nodeward.dev/v1
    kind: NodeHealer
    metadata:
      name: {{ .name | quote }}
    spec: {{- toYaml .spec | nindent 6 }}
    {{- end }}
{{- end }}
