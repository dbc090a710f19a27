# The 12 basic GPU faults, within the default budgets. A change applies within seconds.
apiVersion: nodeward.dev/v1
kind: NodeHealer
metadata: {name: gpu}
spec:
  nodeSelector:
    matchLabels:
      nvidia.com/gpu.present: "true"
