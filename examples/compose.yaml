# A scheduler, two executors and the service. This file has not been run: examples/cluster.sh is the tested form.
#   docker compose -f examples/compose.yaml run --rm --no-deps service keys create --workspace default
#   docker compose -f examples/compose.yaml up
# The roles know each other by mutual TLS. Each `up` renews their certificates.
x-joind: &joind
  build: ..
  restart: unless-stopped

x-executor: &executor
  <<: *joind
  command: executor --scheduler https://scheduler:50050 --listen 0.0.0.0:50051 --work-dir /data/work
  volumes: ["shared:/shared", "certificates:/certificates:ro"]
  depends_on: [scheduler]
  healthcheck: { disable: true }

services:
  certificates:
    build: ..
    entrypoint: [bash, /certificates.sh, /data, scheduler, executor1, executor2, service]
    volumes: ["./certificates.sh:/certificates.sh:ro", "certificates:/data"]
    healthcheck: { disable: true }
  scheduler:
    <<: *joind
    command: scheduler --listen 0.0.0.0:50050 --advertise scheduler
    environment:
      JOIND_CLUSTER_CERT: /certificates/scheduler.pem
      JOIND_CLUSTER_KEY: /certificates/scheduler.key
      JOIND_CLUSTER_CA: /certificates/ca.pem
    volumes: ["certificates:/certificates:ro"]
    depends_on:
      certificates: { condition: service_completed_successfully }
    healthcheck: { disable: true }
  executor1:
    <<: *executor
    environment:
      JOIND_ADVERTISE: executor1
      JOIND_CLUSTER_CERT: /certificates/executor1.pem
      JOIND_CLUSTER_KEY: /certificates/executor1.key
      JOIND_CLUSTER_CA: /certificates/ca.pem
  executor2:
    <<: *executor
    environment:
      JOIND_ADVERTISE: executor2
      JOIND_CLUSTER_CERT: /certificates/executor2.pem
      JOIND_CLUSTER_KEY: /certificates/executor2.key
      JOIND_CLUSTER_CA: /certificates/ca.pem
  service:
    <<: *joind
    command: serve --cluster https://scheduler:50050 --storage /shared
    environment:
      JOIND_CLUSTER_CERT: /certificates/service.pem
      JOIND_CLUSTER_KEY: /certificates/service.key
      JOIND_CLUSTER_CA: /certificates/ca.pem
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data", "shared:/shared", "certificates:/certificates:ro"]
    depends_on: [executor1, executor2]

volumes:
  certificates:
  data:
  shared:
