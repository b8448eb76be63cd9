ARG NODE_IMAGE=node:22-alpine
FROM $NODE_IMAGE
WORKDIR /app
# With node_modules: run `npm install` first.
COPY . .
USER nobody
