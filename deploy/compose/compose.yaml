# The demo, on synthetic data: docker compose -f deploy/compose/compose.yaml up --build
name: bigquery-quota-demo

services:
  exporter:
    build: ../..
    command: [--demo, --web.listen-address, ":19348"]
    ports: ["127.0.0.1:19348:19348"]
    read_only: true
    cap_drop: [ALL]

  # This replays the demo's last week and exits, so that the graphs are full from the start.
  history:
    build: ../..
    command: [history, --demo, --since, 7d, --format, openmetrics, --output, /history/demo.om]
    # A new volume belongs to root.
    user: "0:0"
    environment: {TMPDIR: /history}
    volumes: ["history:/history"]
    network_mode: none
    read_only: true
    cap_drop: [ALL]

  prometheus:
    image: prom/prometheus:v3.5.0
    entrypoint: [sh, /etc/prometheus/start.sh]
    command: [/history/demo.om, --config.file=/etc/prometheus/prometheus.yml]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts/rules.yaml:/etc/prometheus/rules.yaml:ro
      - ./start-prometheus.sh:/etc/prometheus/start.sh:ro
      - history:/history:ro
    depends_on:
      exporter: {condition: service_started}
      alertmanager: {condition: service_started}
      history: {condition: service_completed_successfully}

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone may look, and no one can log in with the default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/datasources.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/dashboards.yaml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  history:
