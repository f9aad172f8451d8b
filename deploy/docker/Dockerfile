# From the top of the repository: docker build -f deploy/docker/Dockerfile -t rankd .

FROM debian:12-slim AS build
WORKDIR /source
COPY deploy/install-deps.sh deploy/
RUN deploy/install-deps.sh package
COPY . .
RUN make -j"$(nproc)" deb

FROM debian:12-slim
COPY --from=build /source/build/rankd_*.deb /tmp/
# The user's number is fixed, since volumes outlive images. curl is for the health check.
RUN groupadd --system --gid 999 rankd \
    && useradd --system --uid 999 --gid rankd --home-dir /var/lib/rankd rankd \
    && apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/rankd_*.deb curl redis-tools \
    && rm -rf /tmp/rankd_*.deb /var/lib/apt/lists/* \
    && install -d -o rankd -g rankd -m 700 /var/lib/rankd

USER 999:999
VOLUME /var/lib/rankd
ENV RANKD_DIR=/var/lib/rankd/data \
    RANKD_LISTEN=0.0.0.0:6379 \
    RANKD_METRICS_LISTEN=0.0.0.0:9379
EXPOSE 6379 7379 9379
# Liveness, since Swarm and others kill an unhealthy container, and a busy node is not ready.
HEALTHCHECK --interval=5s CMD ["curl", "-fsS", "http://127.0.0.1:9379/healthz"]
ENTRYPOINT ["rankd"]
CMD ["serve"]
