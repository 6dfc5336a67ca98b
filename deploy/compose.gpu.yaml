# docker compose -f compose.yaml -f compose.gpu.yaml up -d --build
# The host needs NVIDIA's driver and container toolkit.
services:
  node:
    build:
      args:
        TORCH_INDEX: ""
    environment:
      PLEURA_WORKERS__DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
