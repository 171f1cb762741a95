# A cluster on one machine. docs/deployment.md has the steps.
name: tuneyard

x-environment: &environment
  TUNEYARD_DATABASE_URL: postgresql://tuneyard:${POSTGRES_PASSWORD}@postgres:5432/tuneyard
  TUNEYARD_BROKER_URL: redis://redis:6379/0
  TUNEYARD_SHUTDOWN_SECONDS: "60"
  # .env would pass it on, and jobs inherit every variable but the settings.
  POSTGRES_PASSWORD: ""

x-tuneyard: &tuneyard
  build: {context: ., target: api}
  environment: *environment
  # Any other setting goes in this file.
  env_file: [{path: .env, required: false}]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *tuneyard
  build: {context: ., target: worker}
  command: [worker]
  # Longer than TUNEYARD_SHUTDOWN_SECONDS, in which running jobs are saved and handed back.
  stop_grace_period: 75s
  shm_size: 2gb
  volumes: ["cache:/var/lib/tuneyard"]

services:
  postgres:
    image: postgres:17-bookworm
    # Stored files pass through the write-ahead log, and the default size would force constant checkpoints.
    command: [postgres, --max_wal_size=4GB]
    environment:
      POSTGRES_USER: tuneyard
      POSTGRES_DB: tuneyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password of letters and digits in .env}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tuneyard]
      interval: 5s
      retries: 60
    restart: unless-stopped
    shm_size: 256mb
    volumes: ["database:/var/lib/postgresql/data"]

  # It saves nothing: the database knows every job, and the API sends lost messages again.
  redis:
    image: redis:7.2-bookworm
    command: [redis-server, --save, ""]
    restart: unless-stopped

  migrate:
    <<: *tuneyard
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  api:
    <<: *tuneyard
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 10s
      start_period: 30s

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build: {context: ., target: worker-gpu}
    environment:
      <<: *environment
      TUNEYARD_REQUIRE_GPU: "true"
    # Every GPU's loader processes pass their batches through it. Only what is in use takes memory.
    shm_size: 32gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  cache:
  database:
