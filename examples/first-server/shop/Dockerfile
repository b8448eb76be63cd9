ARG NODE_IMAGE=node:22-alpine
FROM $NODE_IMAGE
COPY server.cjs /app/
USER nobody
EXPOSE 8080
CMD ["node", "/app/server.cjs"]
