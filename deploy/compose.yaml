# The node, Orthanc, and the OHIF viewer, which Orthanc serves at /ohif/ behind its password.
# Scanners send to Orthanc; the node publishes no port. See docs/operations.md.
name: pleura

services:
  node:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: pleura
    environment:
      PLEURA_CONFIG: /etc/pleura/pleura.toml
      PLEURA_DESTINATIONS__ORTHANC__PASSWORD: ${ORTHANC_NODE_PASSWORD:?set it in deploy/.env}
      PLEURA_ARCHIVES__ORTHANC__PASSWORD: ${ORTHANC_NODE_PASSWORD:?set it in deploy/.env}
    volumes:
      - node:/data
      - ./compose.toml:/etc/pleura/pleura.toml:ro
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 75s
    restart: unless-stopped

  orthanc:
    image: orthancteam/orthanc:25.12.3
    ports:
      - ${BIND_ADDRESS:-127.0.0.1}:4242:4242
      - ${BIND_ADDRESS:-127.0.0.1}:8042:8042
    environment:
      TCP_NODELAY: "1"
      DICOM_WEB_PLUGIN_ENABLED: "true"
      OHIF_PLUGIN_ENABLED: "true"
      PYTHON_PLUGIN_ENABLED: "true"
      ORTHANC_JSON: |
        {
          "AuthenticationEnabled": true,
          "RegisteredUsers": {
            "admin": "${ORTHANC_ADMIN_PASSWORD:?set it in deploy/.env}",
            "pleura": "${ORTHANC_NODE_PASSWORD:?set it in deploy/.env}"
          },
          "OHIF": { "DataSource": "dicom-web" },
          "PythonScript": "/scripts/pleura_router.py",
          "Pleura": { "Node": { "Host": "node" }, "Include": [], "Exclude": [] }
        }
    volumes:
      - orthanc:/var/lib/orthanc/db
      - ../orthanc/pleura_router.py:/scripts/pleura_router.py:ro
    restart: unless-stopped

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.112.0/24 # dicom.senders in compose.toml names it too.

volumes:
  node:
  orthanc:
