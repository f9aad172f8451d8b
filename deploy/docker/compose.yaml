# Three nodes, on ports 6379 to 6381 of this machine's loopback. See docs/deployment.md.
name: rankd

x-node: &node
  image: rankd
  pull_policy: never
  restart: unless-stopped
  # Each node takes its maxmemory from this, and would otherwise count on the whole machine.
  mem_limit: ${NODE_MEMORY:-1g}
  # Readiness, which `up` can wait for. Compose restarts nothing for being unhealthy.
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:9379/readyz"]
    interval: 5s
    start_period: 5m
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  secrets: [cluster-secret, password]
  environment:
    RANKD_CLUSTER: a=a:7379,b=b:7379,c=c:7379
    RANKD_PEER_LISTEN: 0.0.0.0:7379
    RANKD_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret
    RANKD_PASSWORD_FILE: /run/secrets/password

services:
  a:
    <<: *node
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    command: [serve, --name, a, --advertise, "127.0.0.1:6379"]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["a:/var/lib/rankd"]
  b:
    <<: *node
    command: [serve, --name, b, --advertise, "127.0.0.1:6380"]
    ports: ["127.0.0.1:6380:6379"]
    volumes: ["b:/var/lib/rankd"]
  c:
    <<: *node
    command: [serve, --name, c, --advertise, "127.0.0.1:6381"]
    ports: ["127.0.0.1:6381:6379"]
    volumes: ["c:/var/lib/rankd"]

volumes: {a: {}, b: {}, c: {}}

secrets:
  cluster-secret: {file: secrets/cluster-secret}
  password: {file: secrets/password}
