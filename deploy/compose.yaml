# A server, Prometheus and Grafana on one machine, published on loopback alone. Add
# compose.secure.yaml for TLS and tokens, and compose.s3.yaml for the keys of S3 mounts.
# docs/deployment.md lists the variables.
name: sumac

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *confined
    image: sumac:compose
    build: ..
    pull_policy: build
    restart: unless-stopped
    # The server takes half of this as its budget.
    mem_limit: ${SUMAC_CONTAINER_MEMORY:-4g}
    # Longer than the server's drain.
    stop_grace_period: 30s
    environment:
      SUMAC_DATA_ROOT: /data
      SUMAC_MOUNT: ${SUMAC_MOUNT:-}
    volumes:
      - ${SUMAC_DATA:-no-data}:/data:ro
    ports:
      - 127.0.0.1:${SUMAC_PORT:-50051}:50051

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/sumac/files/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on: [prometheus]
    environment:
      # Anyone who reaches it may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sumac.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    tmpfs: [/tmp]
    volumes:
      - ./compose/grafana/datasources.yml:/etc/grafana/provisioning/datasources/sumac.yml:ro
      - ./compose/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/sumac.yml:ro
      - ./helm/sumac/files/dashboard.json:/etc/grafana/dashboards/sumac.json:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000

  # `docker compose run --rm load [FLAG...]`; the flags replace `command`.
  load:
    <<: *confined
    profiles: [load]
    image: sumac:compose
    pull_policy: never
    depends_on:
      server:
        condition: service_healthy
    healthcheck:
      disable: true
    environment:
      SUMAC_TARGET: server:50051
    entrypoint: [sumac, load]
    command: [--op=sum, --dtype=float32, "--shape=256,256", --axes=1, --rate=200, --duration=120]

volumes:
  # Stays empty.
  no-data:
  prometheus:
  grafana:
