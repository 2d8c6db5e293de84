# The service and one CPU runner. They serve this clone, or REPOSITORY, on the local forge as local/project.
name: dgl-bot

services:
  service:
    build:
      context: .
      dockerfile: docker/Dockerfile
      target: service
      args: [BASE_IMAGE]
    image: dgl-bot-service
    init: true
    restart: unless-stopped
    environment:
      DGL_BOT_CONFIG: /etc/dgl-bot-server.yml
      DGL_BOT_PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:${PORT:-8000}}
    env_file:
      - {path: .env, required: false}
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    volumes:
      - data:/data
      - runner-token:/runner-token
      - ${SETTINGS:-./docker/dgl-bot-server.yml}:/etc/dgl-bot-server.yml:ro
      - ${REPOSITORY:-.}:/repository:ro

  runner:
    build:
      context: .
      dockerfile: docker/Dockerfile
      target: runner
      args: [BASE_IMAGE, RUNNER_EXTRAS, PIP_FIND_LINKS]
    image: dgl-bot-runner
    init: true
    restart: unless-stopped
    command: start --url http://service:8000 --work-dir /work --name compose-cpu --token-file /runner-token/token
    stop_signal: SIGINT  # hands a running job back; SIGTERM would wait for it to finish
    shm_size: 1gb  # the loader's worker processes share memory
    depends_on:
      service: {condition: service_healthy}
    volumes:
      - work:/work
      - runner-token:/runner-token:ro

volumes:
  data:
  runner-token:
  work:
