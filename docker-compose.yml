# nodeward and all that it needs, on one machine, for a cluster elsewhere. See docs/compose.md.
name: nodeward

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

x-database-password: &database-password ${POSTGRES_PASSWORD:?is not set. docs/compose.md shows how to write .env}

services:
  nodeward:
    <<: *service
    build: .
    # The kubeconfig's owner, who may be the only one that can read it.
    user: ${NODEWARD_USER:-10001}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    environment:
      HOME: /tmp
      POSTGRES_PASSWORD: *database-password
      NODEWARD_WEBHOOK_TOKEN: ${NODEWARD_WEBHOOK_TOKEN:?is not set. docs/compose.md shows how to write .env}
      NODEWARD_API_TOKEN: ${NODEWARD_API_TOKEN:?is not set. docs/compose.md shows how to write .env}
    working_dir: /tmp
    volumes:
      - ./deploy/compose/nodeward:/etc/nodeward/config:ro
      - type: bind
        source: ${NODEWARD_KUBECONFIG:?is not set. It is the path of the cluster's kubeconfig}
        target: /etc/nodeward/kubeconfig
        read_only: true
        bind: {create_host_path: false}
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 30s
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  postgres:
    <<: *service
    image: postgres:16.10-alpine
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *database-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the server that sets up a new database does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    entrypoint: [/bin/sh, /scripts/schema.sh]
    environment:
      SQL_PASSWORD: *database-password
    volumes: ["./deploy/compose/temporal:/scripts:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    <<: *service
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/nodeward/tuning.yaml
    volumes: ["./deploy/compose/temporal:/etc/temporal/nodeward:ro"]
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    entrypoint: [/bin/sh, /scripts/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: nodeward
    volumes: ["./deploy/compose/temporal:/scripts:ro"]
    depends_on: [temporal]

  temporal-ui:
    <<: *service
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: nodeward
    ports: ["127.0.0.1:8233:8080"]
    depends_on: [temporal]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/config/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./deploy/compose/prometheus:/etc/prometheus/config:ro
      - ./deploy/helm/nodeward/files/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/config/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    secrets: [webhook-token]
    volumes:
      - ./deploy/compose/alertmanager:/etc/alertmanager/config:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    <<: *service
    image: grafana/grafana:11.3.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?is not set. docs/compose.md shows how to write .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/compose/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/compose/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

secrets:
  webhook-token: {environment: NODEWARD_WEBHOOK_TOKEN}

volumes:
  postgres:
  prometheus:
  alertmanager:
  grafana:
