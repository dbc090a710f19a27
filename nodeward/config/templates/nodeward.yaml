# ${NAME} reads the environment, and relative paths start at this file.

# To listen on another address than loopback, set both tokens.
listen: 127.0.0.1:8080
# webhookToken: ${NODEWARD_WEBHOOK_TOKEN}   # what Alertmanager sends
# apiToken: ${NODEWARD_API_TOKEN}           # what the operator commands send

# Without this, `nodeward serve` runs a Temporal of its own, with its data in ./nodeward-data.
# temporal: {address: 127.0.0.1:7233, namespace: default}

# The Prometheus that scrapes dcgm-exporter. Without it, verification reads no GPU.
# prometheus: {url: "http://127.0.0.1:9090"}

# If faults come only from node conditions or from alerts of your own, expect no heartbeat:
# shippedRules: false

clusters:
  - name: main
    kubernetes:
      # In a pod, leave both out, to use its service account.
      kubeconfig: YOUR_KUBECONFIG
      # Without this, the cluster would change with `kubectl config use-context`.
      context: YOUR_CONTEXT
    reboot:
      # A privileged one-shot pod on the node. Its namespace must exist and allow such pods.
      pod: {namespace: nodeward}
      # Or your own program, which is run with no shell:
      # command: [reboot-node, "{node}"]

policies: [policy.yaml]

# Without this, tickets stay in the engine, and `nodeward show NODE` has them.
# tickets: {webhook: {url: "https://tickets.example.com/nodeward"}}   # or jira, github, servicenow

# Without this, nobody is woken when a node needs a person.
# paging: {pagerduty: {routingKey: "${PAGERDUTY_KEY}"}}   # or webhook

# Without this, approvals are given with `nodeward approve`, or on the fleet page.
# slack:
#   botToken: ${SLACK_BOT_TOKEN}
#   appToken: ${SLACK_APP_TOKEN}
#   channel: C0123ABCD
#   approvers: [S0123ABCD]
