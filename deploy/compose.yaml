# Two replicas on PostgreSQL, behind a proxy. docs/guides/deploy.md has the commands.
name: faqserve

x-image: &image
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  # Uploads are spooled here, and can be larger than a tmpfs should be.
  volumes: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-replica: &replica
  <<: *image
  environment:
    FAQSERVE_DATABASE: postgresql://faqserve@postgres/faqserve
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    FAQSERVE_SCHEDULER: ${FAQSERVE_SCHEDULER:-}
    # Only the proxy can reach a replica, and it overwrites the X-Forwarded headers.
    FORWARDED_ALLOW_IPS: "*"
  stop_grace_period: 30s
  depends_on:
    postgres:
      condition: service_healthy

services:
  replica-1: *replica
  replica-2: *replica

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: faqserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, faqserve]
      interval: 5s
      retries: 20
    restart: unless-stopped

  proxy:
    image: nginx:stable
    ports: ["${FAQSERVE_PUBLISH:-127.0.0.1:8000}:8080"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    restart: unless-stopped
    # nginx looks up the replicas' addresses only when it starts.
    depends_on:
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}

  scheduler:
    <<: *image
    profiles: [dask]
    entrypoint: [dask, scheduler, --no-dashboard]
    healthcheck: {disable: true}

  worker:
    <<: *image
    profiles: [dask]
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    healthcheck: {disable: true}
    depends_on: [scheduler]
    deploy: {replicas: 2}

volumes:
  database:
