route:
  receiver: people
  routes:
    - receiver: nodeward
      matchers: ['remediation="nodeward"']
      # One group for each cluster, so that the breaker sees all alerts of a storm together.
      group_by: [remediation, cluster]
      group_wait: 5s
      group_interval: 10s
      repeat_interval: 30m
      routes:
        # This alert always fires. If it stops arriving, nodeward warns that faults may be missed.
        - matchers: ['alertname="NodewardHeartbeat"']
          repeat_interval: 1m

receivers:
  # Every other alert ends here, and reaches nobody until this has a pager or a channel.
  - name: people
  - name: nodeward
    webhook_configs:
      - url: http://nodeward:8080/webhooks/alertmanager
        send_resolved: true
        http_config:
          authorization: {credentials_file: /run/secrets/webhook-token}
