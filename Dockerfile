# Any Debian-based image with Rust and CA certificates will do, such as a mirror of this one.
ARG RUST_IMAGE=rust:1.95-slim-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY src src
# The binary embeds the runbook.
COPY docs/runbook.md docs/
RUN cargo build --release --locked

# The binary, the libraries it links and the CA certificates. Its one time zone is compiled in.
RUN install -D -m 755 target/release/bigquery-quota-exporter /rootfs/usr/local/bin/bigquery-quota-exporter \
    && ldd target/release/bigquery-quota-exporter > libraries \
    && grep -o '/[^ ]*' libraries > paths \
    && xargs -a paths cp --parents --dereference -t /rootfs /etc/ssl/certs/ca-certificates.crt \
    && echo 'nonroot:x:65532:65532::/nonexistent:/sbin/nologin' > /rootfs/etc/passwd \
    && echo 'nonroot:x:65532:' > /rootfs/etc/group

FROM scratch
LABEL org.opencontainers.image.title="bigquery-quota-exporter" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /rootfs/ /
COPY LICENSE /LICENSE
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# A container's loopback is out of reach of a published port.
ENV BIGQUERY_QUOTA_EXPORTER_LISTEN_ADDRESS=:19348
EXPOSE 19348
ENTRYPOINT ["/usr/local/bin/bigquery-quota-exporter"]
CMD ["--config.file=/etc/bigquery-quota-exporter/config.yaml"]
