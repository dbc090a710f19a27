{{- $name := include "nodeward.name" . }}
{{- $labels := include "nodeward.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  # Receivers and workers are then one job, named nodeward.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "nodeward.selector" . | nindent 6 }}
  endpoints:
    - {port: http, interval: {{ .Values.serviceMonitor.interval }}}
    {{- if .Values.config.tls }}
    - port: https
      scheme: https
      interval: {{ .Values.serviceMonitor.interval }}
      tlsConfig: {{ toJson .Values.serviceMonitor.tlsConfig }}
    {{- end }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- range $path, $_ := .Files.Glob "files/rules/*.yaml" }}
{{- $topic := base $path | trimSuffix ".yaml" }}
{{- if or (ne $topic "gpu-faults") $.Values.prometheusRule.gpuFaults }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}-{{ eq $topic "nodeward" | ternary "engine" $topic }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) $.Values.prometheusRule.labels $labels | toYaml | nindent 4 }}
spec: {{- $.Files.Get $path | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.alertmanagerConfig.enabled }}
---
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.alertmanagerConfig.labels $labels | toYaml | nindent 4 }}
spec:
  route:
    receiver: nodeward
    matchers:
      - {name: remediation, matchType: "=", value: nodeward}
    # One group for each cluster, so that the breaker sees all alerts of a storm together.
    groupBy: [remediation, cluster]
    groupWait: 5s
    groupInterval: 10s
    repeatInterval: 30m
    routes:
      # This alert always fires. If it stops arriving, nodeward warns that faults may be missed.
      - receiver: nodeward
        matchers:
          - {name: alertname, matchType: "=", value: NodewardHeartbeat}
        repeatInterval: 1m
  receivers:
    - name: nodeward
      webhookConfigs:
        - url: {{ empty .Values.config.tls | ternary "http" "https" }}://{{ $name }}.{{ .Release.Namespace }}.svc:{{ include "nodeward.port" . }}/webhooks/alertmanager
          sendResolved: true
          httpConfig:
            authorization:
              type: Bearer
              credentials: {name: {{ quote .Values.secrets.tokens }}, key: webhookToken}
            {{- with .Values.alertmanagerConfig.tlsConfig }}
            tlsConfig: {{ toJson . }}
            {{- end }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- merge (dict) $.Values.dashboards.labels $labels | toYaml | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
