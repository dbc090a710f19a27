{{- $name := include "nodeward.name" . }}
{{- $port := include "nodeward.port" . }}
{{- $arguments := dict
  "receiver" (list "serve" "--no-worker")
  "worker" (list "worker" "--listen" .Values.config.listen)
  "single" (list "serve") }}
{{- $repository := required "No image is published: build the Dockerfile, push it, and set image.repository." .Values.image.repository }}
{{- range $role := include "nodeward.roles" . | splitList " " }}
{{- $own := get $.Values $role }}
{{- $scheme := and $.Values.config.tls (ne $role "worker") | not | ternary "HTTP" "HTTPS" }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "nodeward.selector" $) $role }}
{{- $handover := $.Values.handover }}
{{- if not (and $handover (eq $role "receiver")) }}
---
apiVersion: {{ $handover | ternary "batch/v1" "apps/v1" }}
kind: {{ $handover | ternary "Job" "Deployment" }}
metadata:
  name: {{ $name }}-{{ $handover | ternary "handover" $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" $ | nindent 4 }}
spec:
  {{- if $handover }}
  backoffLimit: 0
  {{- else }}
  {{- if eq $role "single" }}
  replicas: 1
  # Only one Temporal may open the volume.
  strategy: {type: Recreate}
  {{- else }}
  replicas: {{ $own.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  {{- end }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
        {{- with $.Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # The config is read once, so a change must replace the pods.
        checksum/config: {{ include "nodeward.config" $ | sha256sum }}
        {{- with $.Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}-{{ eq $role "receiver" | ternary "receiver" "worker" }}
      automountServiceAccountToken: true
      # A Service named nodeward would otherwise set variables that begin with NODEWARD_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      restartPolicy: {{ $handover | ternary "Never" "Always" }}
      securityContext: {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      {{- with pick $.Values "affinity" "nodeSelector" "tolerations" "priorityClassName" "imagePullSecrets" }}
      {{- range $key, $value := . }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: nodeward
          image: {{ printf "%s:%s" $repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{ $handover | ternary (list "handover") (get $arguments $role) | toJson }}
          env:
            - {name: NODEWARD_CONFIG, value: /etc/nodeward/config/nodeward.yaml}
            - {name: HOME, value: /tmp}
            {{- range $variable, $key := dict "NODEWARD_WEBHOOK_TOKEN" "webhookToken" "NODEWARD_API_TOKEN" "apiToken" }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: {name: {{ $.Values.secrets.tokens | quote }}, key: {{ $key }}}
            {{- end }}
            {{- with ($.Values.secrets.history).name }}
            - name: NODEWARD_HISTORY_URL
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ $.Values.secrets.history.key | default "url" | quote }}}
            {{- end }}
            {{- with $.Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with $.Values.secrets.env }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          {{- if not $handover }}
          # Only readiness depends on Temporal and the node list. A restart would mend neither.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/nodeward/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.policies }}
            - {name: policies, mountPath: /etc/nodeward/policies, readOnly: true}
            {{- end }}
            {{- if and (eq $role "single") (not $handover) }}
            - {name: data, mountPath: /var/lib/nodeward}
            {{- end }}
            {{- range $number, $secret := $.Values.secrets.files }}
            - {name: secret-{{ $number }}, mountPath: {{ print "/etc/nodeward/secrets/" $secret | quote }}, readOnly: true}
            {{- end }}
            {{- with $.Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}-config}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        {{- if $.Values.policies }}
        - {name: policies, configMap: {name: {{ $name }}-policies}}
        {{- end }}
        {{- if and (eq $role "single") (not $handover) }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}-data}}
        {{- end }}
        {{- range $number, $secret := $.Values.secrets.files }}
        - {name: secret-{{ $number }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}} # 0440
        {{- end }}
        {{- with $.Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- if eq $role "single" }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}-data
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" $ | nindent 4 }}
  annotations:
    # It holds every open incident and all spent budget.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $own.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $own.storage.size }}}
{{- else if and (not $handover) (gt (int $own.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "nodeward.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # While Temporal is down no pod is ready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
