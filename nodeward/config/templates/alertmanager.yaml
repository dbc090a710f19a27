# Merge these routes, ahead of your own, and these receivers into Alertmanager's config.
route:
  receiver: default
  routes:
    - receiver: nodeward
      matchers: ['remediation="nodeward"']
      # One group for each cluster, so that the breaker sees all alerts of a storm together.
      group_by: [remediation, cluster]
      group_wait: 5s
      group_interval: 10s
      repeat_interval: 30m
      continue: true
      routes:
        # This alert always fires. If it stops arriving, nodeward warns that faults may be missed.
        - matchers: ['alertname="NodewardHeartbeat"']
          repeat_interval: 1m
    # Fault alerts continue to your own routes. The heartbeat ends here, and pages nobody.
    - receiver: nodeward-discard
      matchers: ['alertname="NodewardHeartbeat"']

receivers:
  - name: default
  - name: nodeward-discard
  - name: nodeward
    webhook_configs:
      - url: http://127.0.0.1:8080/webhooks/alertmanager
        send_resolved: true
        max_alerts: 0
        # With a webhookToken in nodeward's config:
        # http_config:
        #   authorization: {credentials_file: /etc/alertmanager/nodeward-token}
