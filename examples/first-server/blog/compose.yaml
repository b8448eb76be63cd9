services:
  web:
    image: ${NODE_IMAGE:-node:22-alpine}
    command: [node, /site/server.cjs]
    volumes: ["./site:/site:ro"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/"]
