image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# nodeward.yaml. Every key is passed on, and entries under `clusters` and `policies` are added to
# the chart's own. With a `temporal` section there are receivers and workers. Without one there is
# a single pod, with its Temporal on a volume.
config:
  # No node is touched until this is false.
  dryRun: true
  listen: 0.0.0.0:8080
  webhookToken: ${NODEWARD_WEBHOOK_TOKEN}
  apiToken: ${NODEWARD_API_TOKEN}
  # temporal: {address: "temporal-frontend.temporal:7233", namespace: nodeward}
  # prometheus: {url: "http://prometheus-operated.monitoring:9090"}

# The entry under `clusters` for the cluster that nodeward runs in. RBAC follows what it says.
cluster:
  # Part of every workflow ID, so keep it.
  name: main
  kubernetes:
    healingTasks: true
    nodeHealers: false

# Each has a name and the spec of a NodeHealer. A change applies without a restart.
policies:
  - name: gpu
    spec:
      nodeSelector:
        matchLabels:
          nvidia.com/gpu.present: "true"

# Run `nodeward handover` as a Job, and no engine.
handover: false

# These name Secrets that you create. The chart holds no secret.
secrets:
  # It has the keys webhookToken and apiToken.
  tokens: nodeward-tokens
  # The Secret and key that hold `history.url`, a PostgreSQL URL. `config.temporal` needs it,
  # unless `temporary` says that records may be lost after Temporal's retention.
  history: {name: "", key: url, temporary: false}
  # Each key of these becomes a variable, for ${NAME} in the config.
  env: []
  # Each key of these becomes the file /etc/nodeward/secrets/SECRET/KEY.
  files: []

# Rights that only some policies and clusters need. `nodeward check` names those that are missing.
rbac:
  create: true
  # For a forced drain, and for a restart of the device plugin.
  deletePods: false
  # For asking a job to save a checkpoint.
  patchPods: false
  # For an active test, a collector and a GPU's reset, which run as pods in this namespace.
  # With `dra`, this also lets `scope: gpu` list ResourceClaims, and taint a GPU.
  diagnosticPods: false
  # Turn these on where the cluster has them, or nodeward does not see their GPUs and jobs.
  dra: false
  volcano: false
  kueue: false

serviceAccount:
  # For the worker's account, such as a cloud's workload identity.
  annotations: {}

crds:
  # Those that `cluster.kubernetes` switches on. Uninstalling keeps them.
  install: true

priorityQuota:
  # A ResourceQuota with no limit, without which GKE refuses the reboot pod's priority class.
  create: true

receiver:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

worker:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 2Gi}

single:
  resources:
    requests: {cpu: 500m, memory: 768Mi}
    limits: {memory: 3Gi}
  storage:
    size: 10Gi
    # Empty: the cluster's default. SQLite needs a block device, not NFS.
    className: ""

# Keep off the nodes that the policies select, or nodeward has to evict itself.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

service:
  type: ClusterIP
  annotations: {}

# The next three need the Prometheus Operator. `labels` are those that its selectors ask for.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # For a receiver with `config.tls`.
  tlsConfig: {}

prometheusRule:
  enabled: false
  labels: {}
  # The rules that detect GPU faults, with the default thresholds.
  gpuFaults: true

alertmanagerConfig:
  enabled: false
  labels: {}
  # For a receiver with `config.tls`.
  tlsConfig: {}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}
