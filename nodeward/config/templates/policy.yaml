apiVersion: nodeward.dev/v1
kind: NodeHealer
metadata:
  name: gpu
spec:
  # The nodes that this policy may cordon, drain and reboot. The GPU Operator sets this label.
  nodeSelector:
    matchLabels:
      nvidia.com/gpu.present: "true"

  # `nodeward status` says what would be done, and no node is touched. Set this to false to go live.
  dryRun: true

  # A fault type that is not listed is only reported. With `approve: [drain]` on a line, no job is
  # evicted for that fault until a person runs `nodeward approve NODE`.
  # `cordonAfter: 0s` stops new jobs at once. `drain: finish` lets running jobs end first.
  unhealthyConditions:
@CONDITIONS@

  nodeHealingPolicy:
    maxHealConcurrency: 3       # nodes being drained, rebooted or verified at one time
    maxHealNodesPerHour: 5
    maxHealNodesPerDay: 20
    minNodeCoolingMinutes: 30   # between two heals of one node
    maxUnavailable: 20%         # cordoned or NotReady, whoever caused it

  # This many faults at once suggest a broken monitor or a shared cause. Stop until `nodeward resume`.
  breaker: {maxFaulted: 30%, within: 10m}

  # Ask for approval before evicting jobs that hold more GPUs than this, counted over all nodes.
  approveAbove: {gpus: 64}

  drain:
    finishWithin: 12h
    podsWithoutOwner: wait      # or evict, although nothing recreates such a pod

  timeouts: {drain: 30m, reboot: 20m, verify: 15m, approval: 4h}
  verify: {stableFor: 2m}
