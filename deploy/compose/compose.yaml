# Two replicas behind nginx, with Valkey, Prometheus and Grafana. See docs/deployment.md.
name: gatepost

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]

x-environment: &environment
  VALKEY_PASSWORD: ${VALKEY_PASSWORD:?set VALKEY_PASSWORD in .env, in letters and digits}
  ADMIN_TOKEN: ${ADMIN_TOKEN:?set ADMIN_TOKEN in .env}

x-replica: &replica
  <<: *service
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 35s # longer than bounds.drain
  networks: [default, store]
  depends_on:
    valkey: {condition: service_healthy}

services:
  gatepost-1:
    <<: *replica
    environment: {<<: *environment, GATEPOST_REPLICA: gatepost-1}
    ports: ["127.0.0.1:8751:8751"]
    volumes:
      - state-1:/var/lib/gatepost
      # The folder, since a mounted file does not follow an editor's save.
      - &config ./config:/etc/gatepost/config:ro
      - &example ../../mock_servers:/opt/examples:ro

  gatepost-2:
    <<: *replica
    environment: {<<: *environment, GATEPOST_REPLICA: gatepost-2}
    ports: ["127.0.0.1:8752:8751"]
    volumes: ["state-2:/var/lib/gatepost", *config, *example]

  balancer:
    <<: *service
    image: nginxinc/nginx-unprivileged:1.28-alpine
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    ports: ["127.0.0.1:8750:8750"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on: [gatepost-1, gatepost-2]

  valkey:
    <<: *service
    image: valkey/valkey:8-alpine
    command: [valkey-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${VALKEY_PASSWORD}"]
    environment: {REDISCLI_AUTH: "${VALKEY_PASSWORD}"}
    networks: [store]
    volumes: ["valkey:/data"]
    healthcheck: {test: valkey-cli ping | grep -q PONG, interval: 2s, retries: 15}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro

networks:
  store: {internal: true}

volumes:
  state-1:
  state-2:
  valkey:
  prometheus:
  grafana:
