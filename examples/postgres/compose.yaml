# A web app that keeps notes in PostgreSQL, with a migration and a worker. README.md walks through it.
x-app: &app
  build:
    context: .
    args:
      NODE_IMAGE: ${NODE_IMAGE:-node:22-alpine}
  environment:
    DATABASE_URL: postgres://postgres:${DB_PASSWORD:?choose a password for the database}@db/postgres

services:
  db:
    image: ${POSTGRES_IMAGE:-postgres:15-alpine}
    command: [postgres, -c, "max_connections=${MAX_CONNECTIONS:-100}"]
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up an empty volume listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 1s
      start_period: 2m

  migrate:
    <<: *app
    command: [node, migrate.js]
    restart: "no"
    depends_on:
      db: { condition: service_healthy }

  web:
    <<: *app
    command: [node, web.js]
    restart: unless-stopped
    ports:
      - "127.0.0.1:${PORT:-8080}:8080"
    depends_on:
      migrate: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/"]
      start_period: 1m
    deploy:
      replicas: 2
      update_config: { delay: 0s, monitor: 1m }

  worker:
    <<: *app
    command: [node, worker.js]
    restart: unless-stopped
    depends_on:
      migrate: { condition: service_completed_successfully }
    deploy:
      update_config: { monitor: 1s }

volumes:
  data:
