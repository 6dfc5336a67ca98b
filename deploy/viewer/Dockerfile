FROM node:22-bookworm-slim AS download
COPY install .
RUN ./install /opt/ohif

FROM nginxinc/nginx-unprivileged:1.28-alpine
COPY --from=download /opt/ohif /opt/ohif
COPY app-config.js ohif.conf /etc/pleura/viewer/
COPY compose.conf /etc/nginx/conf.d/default.conf
EXPOSE 3000
