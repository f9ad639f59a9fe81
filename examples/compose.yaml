# A scheduler, two executors and the service. This file has not been run: examples/cluster.sh is the tested form.
#   docker compose -f examples/compose.yaml run --rm --no-deps service keys create --workspace default
#   docker compose -f examples/compose.yaml up
# Ballista has no authentication, so only the service's port is published.
x-joind: &joind
  build: ..
  restart: unless-stopped

x-executor: &executor
  <<: *joind
  command: executor --scheduler http://scheduler:50050 --listen 0.0.0.0:50051 --work-dir /data/work
  volumes: ["shared:/shared"]
  depends_on: [scheduler]
  healthcheck: { disable: true }

services:
  scheduler:
    <<: *joind
    command: scheduler --listen 0.0.0.0:50050 --advertise scheduler
    healthcheck: { disable: true }
  executor1:
    <<: *executor
    environment: { JOIND_ADVERTISE: executor1 }
  executor2:
    <<: *executor
    environment: { JOIND_ADVERTISE: executor2 }
  service:
    <<: *joind
    command: serve --cluster http://scheduler:50050 --storage /shared
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/data", "shared:/shared"]
    depends_on: [executor1, executor2]

volumes:
  data:
  shared:
