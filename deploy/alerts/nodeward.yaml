# Alerts about nodeward itself. Route them to people, and not to nodeward's own receiver.
# Every replica exports the same gauges, hence `max`.
groups:
  - name: nodeward-engine
    rules:
      - alert: NodewardBreakerTripped
        expr: max by (cluster, pool) (nodeward_breaker_tripped) > 0
        labels: {severity: critical}
        annotations:
          summary: "The breaker of {{ $labels.cluster }}/{{ $labels.pool }} has tripped."
          description: >-
            Too many nodes are faulty at once, so no more of them are cordoned or rebooted.
            `nodeward status` says what they have in common, and `nodeward resume` goes on.

      - alert: NodewardIncidentStuck
        expr: |-
          max by (cluster, pool, phase) (
            nodeward_incidents{phase="needs-person"} > 0
            or nodeward_incident_idle_seconds{phase=~"draining|resetting|rebooting|replacing|verifying|releasing"} > 2 * 3600
            or nodeward_incident_idle_seconds{phase="queued"} > 24 * 3600
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A node of {{ $labels.cluster }}/{{ $labels.pool }} is stuck: {{ $labels.phase }}."
          description: "`nodeward status` names the node, and says what it waits for."

      - alert: NodewardAwaitingApproval
        expr: max by (cluster, pool, phase) (nodeward_incidents{phase="awaiting-approval"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.cluster }}/{{ $labels.pool }} wait for an approval: {{ $value }}."
          description: "`nodeward status` names them. Run `nodeward approve NODE` or `nodeward deny NODE`."

      - alert: NodewardAwaitingRepair
        expr: max by (cluster, pool, phase) (nodeward_incidents{phase="awaiting-repair"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes of {{ $labels.cluster }}/{{ $labels.pool }} need hardware work: {{ $value }}."
          description: "`nodeward status` names them. After the work, run `nodeward repaired NODE`."

      - alert: NodewardNoWorker
        expr: max by (cluster) (nodeward_coordinator_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No worker answers for {{ $labels.cluster }}, so no faulty node is cordoned."
          description: "Its workers are down, or Temporal is. `/readyz` and the workers' log say which."

      - alert: NodewardCoordinatorStuck
        expr: max by (cluster) (nodeward_coordinator_stuck) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The coordinator of {{ $labels.cluster }} cannot decide, so no fault is handled."
          description: "Alerts are stored meanwhile. `nodeward status` and the workers' log give the error."

      - alert: NodewardBlind
        expr: max by (cluster, reason) (nodeward_blind{reason!="RulesOutdated"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Faults of {{ $labels.cluster }} may not reach nodeward: {{ $labels.reason }}."
          description: >-
            Check Prometheus, its rules, and Alertmanager's route to nodeward.
            `nodeward status` says what is missing, and what to do.

      - alert: NodewardRulesOutdated
        expr: max by (cluster, reason) (nodeward_blind{reason="RulesOutdated"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The alert rules for {{ $labels.cluster }} do not match nodeward's release or config."
          description: "Load the output of `nodeward rules` in their place, made with the engine's config."

      - alert: NodewardAbsent
        expr: absent(nodeward_coordinator_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus hears from no nodeward process."
          description: "Every replica is down, or none is scraped."

      - alert: NodewardUnmatchedAlerts
        expr: max by (cluster) (nodeward_unmatched_alerts) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Alerts for {{ $labels.cluster }} name no known fault or node: {{ $value }}."
          description: "Nothing is done about them. `nodeward status` gives the reason for each."
