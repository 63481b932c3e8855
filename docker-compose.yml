# docker compose up --detach --build
# docker compose exec -T service opmatrix token create me --role admin
#
# No secret is written here. The first start makes the database's password and the workers' token,
# each in a volume that only the containers which need it can read. docs/fleet.md has the rest.
name: opmatrix

x-opmatrix: &opmatrix
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-database-client: &database-client
  environment:
    OPMATRIX_DATABASE: postgresql://opmatrix@database:5432/opmatrix
    PGPASSFILE: /database-password/pgpass
  networks: [database]

x-worker: &worker
  restart: unless-stopped
  stop_grace_period: 5m # to finish the shards in hand
  environment:
    OPMATRIX_SERVER: http://service:8000
  volumes:
    - worker-token:/worker-token:ro
    - worker-data:/data
  healthcheck: # each heartbeat that the service answers touches this file
    test: [CMD-SHELL, 'find "/data/alive-$$(uname -n)" -mmin -2 | grep -q .']
    interval: 30s
    start_period: 5m
  depends_on:
    service:
      condition: service_healthy
    worker-token:
      condition: service_completed_successfully

services:
  database-password:
    <<: *opmatrix
    command:
      - sh
      - -ec
      - |
        cd /database-password
        if [ ! -s password ]; then
          python -c 'import secrets; print(secrets.token_hex(24))' > draft
          mv draft password
        fi
        umask 077
        echo "*:*:*:opmatrix:$$(cat password)" > draft
        mv draft pgpass
    volumes:
      - database-password:/database-password
    network_mode: none

  database:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: opmatrix
      POSTGRES_DB: opmatrix
      POSTGRES_PASSWORD_FILE: /database-password/password
    volumes:
      - database-password:/database-password:ro
      - database:/var/lib/postgresql/data
    networks: [database]
    healthcheck: # over TCP, which is closed while the image sets a new database up
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=opmatrix]
      interval: 5s
      start_period: 1m
    depends_on:
      database-password:
        condition: service_completed_successfully

  worker-token:
    <<: [*database-client, *opmatrix]
    command: opmatrix token create compose-workers --role worker --file /worker-token/token
    volumes:
      - database-password:/database-password:ro
      - worker-token:/worker-token
    depends_on:
      database:
        condition: service_healthy

  service:
    <<: [*database-client, *opmatrix]
    command: opmatrix serve --host 0.0.0.0 --port 8000
    restart: unless-stopped
    ports:
      - ${OPMATRIX_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - database-password:/database-password:ro
    networks: [default, database] # workers run kernels, and cannot reach the database
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          service = HTTPConnection("127.0.0.1:8000")
          service.request("GET", "/healthz")
          raise SystemExit(service.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 1m
    depends_on:
      database:
        condition: service_healthy

  worker:
    <<: [*worker, *opmatrix]
    command:
      - sh
      - -ec
      - |
        export OPMATRIX_TOKEN="$$(cat /worker-token/token)"
        exec opmatrix worker --data /data --backend "${OPMATRIX_BACKENDS:-numpy,jax-cpu,native-cpu}"

  gpu-worker:
    <<: [*worker, *opmatrix]
    profiles: [gpu]
    build:
      context: .
      args:
        EXTRAS: torch
    command:
      - sh
      - -ec
      - |
        export OPMATRIX_TOKEN="$$(cat /worker-token/token)"
        exec opmatrix worker --data /data --backend torch-cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

networks:
  database:
    internal: true

volumes:
  database:
  database-password:
  worker-token:
  worker-data:
