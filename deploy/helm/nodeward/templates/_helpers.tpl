{{- define "nodeward.name" -}}
{{- $name := contains "nodeward" .Release.Name | ternary .Release.Name (print .Release.Name "-nodeward") -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "nodeward.selector" -}}
app.kubernetes.io/name: nodeward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodeward.labels" -}}
{{ include "nodeward.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{/* The kinds of pod. The first takes the webhooks. */}}
{{- define "nodeward.roles" -}}
{{- if .Values.config.temporal }}receiver worker{{ else }}single{{ end -}}
{{- end -}}

{{- define "nodeward.port" -}}
{{- splitList ":" .Values.config.listen | last -}}
{{- end -}}

{{/* This cluster's entry in the config. Whatever has a namespace defaults to the release's. */}}
{{- define "nodeward.cluster" -}}
{{- $cluster := deepCopy .Values.cluster -}}
{{- $here := dict "namespace" .Release.Namespace -}}
{{- $_ := set $cluster "kubernetes" (mergeOverwrite (deepCopy $here) ($cluster.kubernetes | default dict)) -}}
{{- $reboot := kindIs "map" $cluster.reboot | ternary $cluster.reboot dict -}}
{{- if not (omit $reboot "pod" "timeout") -}}
{{- $_ = set $reboot "pod" (mergeOverwrite (deepCopy $here) ($reboot.pod | default dict)) -}}
{{- end -}}
{{- set $cluster "reboot" $reboot | toYaml -}}
{{- end -}}

{{- define "nodeward.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $cluster := include "nodeward.cluster" . | fromYaml -}}
{{- $_ := set $config "clusters" (prepend ($config.clusters | default list) $cluster) -}}
{{- if .Values.policies -}}
{{- $_ = set $config "policies" (prepend ($config.policies | default list) "/etc/nodeward/policies") -}}
{{- else if not (or $config.policies $cluster.kubernetes.nodeHealers) -}}
{{- fail "There is no policy. Give policies, or set cluster.kubernetes.nodeHealers to true." -}}
{{- end -}}
{{- if (.Values.secrets.history).name -}}
{{- $_ = set $config "history" (dict "url" "${NODEWARD_HISTORY_URL}") -}}
{{- else if and $config.temporal (not ($config.history).url) (not (.Values.secrets.history).temporary) (not .Values.handover) -}}
{{- fail "With config.temporal the pods have no volume, so reports and each GPU's history would be lost after Temporal's retention. Put a PostgreSQL URL in a Secret, and name it in secrets.history.name. To accept that loss, set secrets.history.temporary to true." -}}
{{- end -}}
{{- if not $config.temporal -}}
{{- $embedded := mergeOverwrite (dict "dataDir" "/var/lib/nodeward/temporal") ($config.embeddedTemporal | default dict) -}}
{{- $_ = set $config "embeddedTemporal" $embedded -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
