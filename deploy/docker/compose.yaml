# Three nodes on one host. They wait until you form the cluster, once:
#   docker compose exec n1 idraft cluster init --endpoints n1:7400,n2:7400,n3:7400
# There is no TLS and no token, so ports are published on loopback only.
x-node: &node
  image: ${IDRAFT_IMAGE:-idraft:local}
  command: [serve, --insecure, --data=/data, "--listen=:7400", "--peer-listen=:7401", "--http-listen=:7402"]
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  n1:
    <<: *node
    environment:
      IDRAFT_NAME: n1
      IDRAFT_ADVERTISE: n1:7400
      IDRAFT_ADVERTISE_PEER: n1:7401
    ports:
      - "127.0.0.1:${N1_PORT-7400}:7400"
      - "127.0.0.1:${N1_HTTP_PORT-7402}:7402"
    volumes: ["n1:/data"]

  n2:
    <<: *node
    environment:
      IDRAFT_NAME: n2
      IDRAFT_ADVERTISE: n2:7400
      IDRAFT_ADVERTISE_PEER: n2:7401
    ports:
      - "127.0.0.1:${N2_PORT-7410}:7400"
      - "127.0.0.1:${N2_HTTP_PORT-7412}:7402"
    volumes: ["n2:/data"]

  n3:
    <<: *node
    environment:
      IDRAFT_NAME: n3
      IDRAFT_ADVERTISE: n3:7400
      IDRAFT_ADVERTISE_PEER: n3:7401
    ports:
      - "127.0.0.1:${N3_PORT-7420}:7400"
      - "127.0.0.1:${N3_HTTP_PORT-7422}:7402"
    volumes: ["n3:/data"]

volumes:
  n1:
  n2:
  n3:
