# docker build --tag varve:0.1.0 .
# The first build compiles RocksDB, which takes about 40 CPU-minutes. `make image` needs neither that nor Docker.

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libclang-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --workspace --locked --bin varve && \
    scripts/image-layer target/release/varve >/layer.tar && \
    mkdir /image && tar --extract --file /layer.tar --directory /image

FROM scratch
COPY --from=build /image/ /
# The same settings as in scripts/image-archive. Kubernetes can tell that a user is not root only by its number.
ENV PATH=/usr/local/bin
USER 65532:65532
WORKDIR /var/lib/varve
EXPOSE 8000
ENTRYPOINT ["varve"]
CMD ["serve", "--listen", "0.0.0.0:8000"]
