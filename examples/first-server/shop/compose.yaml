services:
  web:
    build:
      context: .
      args: [NODE_IMAGE]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/health"]
    deploy:
      replicas: 2
      update_config: { delay: 0s }
