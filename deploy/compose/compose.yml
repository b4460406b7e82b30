# docker compose -f deploy/compose/compose.yml up
# Then: Grafana on http://localhost:3000, Prometheus on :9090, and truetail's live page on :9925.
# Docker does not forward from loopback, so that page asks for the admin token before it shows endpoints.
name: truetail

services:
  truetail:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    # For your own service: command: [--upstream, "app:3000"], with a token of your own.
    command: [demo, --keep-running, --listen, ":8080", --admin, ":9925"]
    environment: {TRUETAIL_ADMIN_TOKEN: "${TRUETAIL_ADMIN_TOKEN:-demo}"}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9925:9925"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s

  prometheus:
    image: docker.io/prom/prometheus:v3.9.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --enable-feature=exemplar-storage # prometheus.yml says how to send the token that exemplars need
    volumes: ["../../config/prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/overview.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/truetail.yml:ro
      - ../../dashboards:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
