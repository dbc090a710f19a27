# No node is touched until this is false. After a change: docker compose restart nodeward
dryRun: true

listen: 0.0.0.0:8080
webhookToken: ${NODEWARD_WEBHOOK_TOKEN}
apiToken: ${NODEWARD_API_TOKEN}
temporal: {address: "temporal:7233", namespace: nodeward}
history: {url: "postgresql://temporal:${POSTGRES_PASSWORD}@postgres/nodeward"}
prometheus: {url: "http://prometheus:9090"}
links: {fleetPage: "http://127.0.0.1:8080", temporalUi: "http://127.0.0.1:8233"}
clusters:
  - name: main
    kubernetes: {kubeconfig: /etc/nodeward/kubeconfig}
policies: [policy.yaml]
