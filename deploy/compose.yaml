# One container per service, on three brokers. docs/operators.md says how to start it.
# To back up the log and the records, secrets included:
#   docker compose exec rollup disthealth backup --output /data/backup.jsonl.gz
#   docker compose cp rollup:/data/backup.jsonl.gz .
name: disthealth

x-broker: &broker
  image: nats:2.15
  command: [--config, /etc/nats/cluster-synced.conf]
  restart: unless-stopped

x-broker-environment: &broker-environment
  NATS_STORE: /data
  NATS_MAX_STORE: ${DISTHEALTH_MAX_STORE:-100GB}
  NATS_PASSWORD: ${NATS_PASSWORD:?set it in deploy/.env}
  NATS_ROUTE_PASSWORD: ${NATS_ROUTE_PASSWORD:?set it in deploy/.env}
  NATS_ROUTES: >-
    ["nats://route:${NATS_ROUTE_PASSWORD}@nats1:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats2:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats3:6222"]

x-service: &service
  image: disthealth
  # Each service waits for the brokers by itself.
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Every setting in .env reaches every service, and so do the variables that a policy names.
  env_file: [{path: .env, required: false}]
  environment:
    NATS_ROUTE_PASSWORD: ""
    DISTHEALTH_NATS: "nats://disthealth:${NATS_PASSWORD}@nats1:4222,\
      nats://disthealth:${NATS_PASSWORD}@nats2:4222,\
      nats://disthealth:${NATS_PASSWORD}@nats3:4222"
    DISTHEALTH_REPLICAS: 3
    DISTHEALTH_TOKEN: ${DISTHEALTH_TOKEN:?set it in deploy/.env}
    DISTHEALTH_MAX_STORE: ${DISTHEALTH_MAX_STORE:-100GB}
    DISTHEALTH_CONTACT: ${DISTHEALTH_CONTACT:-}
  volumes:
    # The caches. Losing them only slows the next start.
    - caches:/data
    # Files that settings name, such as DISTHEALTH_POLICY=/config/policy.toml.
    - ./config:/config:ro
  pull_policy: never

services:
  nats1:
    <<: *broker
    environment: {<<: *broker-environment, NATS_NAME: nats1}
    volumes: ["./nats:/etc/nats:ro", "nats1:/data"]
  nats2:
    <<: *broker
    environment: {<<: *broker-environment, NATS_NAME: nats2}
    volumes: ["./nats:/etc/nats:ro", "nats2:/data"]
  nats3:
    <<: *broker
    environment: {<<: *broker-environment, NATS_NAME: nats3}
    volumes: ["./nats:/etc/nats:ro", "nats3:/data"]

  catalog:
    <<: *service
    command: [run, catalog]
  scheduler:
    <<: *service
    command: [run, scheduler]
  probe:
    <<: *service
    command: [run, probe]
  importer:
    <<: *service
    command: [run, importer]
  importer-listener:
    <<: *service
    command: [run, importer-listener]
  rollup:
    <<: *service
    command: [run, rollup]
  notifier:
    <<: *service
    command: [run, notifier]
  gateway:
    <<: *service
    # The one build gives every service its image.
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [run, gateway]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]
      start_period: 30s

volumes:
  nats1:
  nats2:
  nats3:
  caches:
