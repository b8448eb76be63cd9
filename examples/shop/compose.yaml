# The demo's app. VERSION makes a new release, BROKEN=1 a bad one, and FAILS=1 one that its health check misses.
services:
  web:
    image: orchestrate-lab/app:1
    ports:
      - "127.0.0.1:${PORT:-8080}:8080"
    environment:
      VERSION: ${VERSION:-v1}
      BROKEN: ${BROKEN:-}
      FAILS: ${FAILS:-}
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/health"]
    deploy:
      replicas: 3
      update_config:
        delay: 0s
        monitor: 3s
