# From the repository's root: docker build -f config/Dockerfile -t provstream .

# This image has the C toolchain and OpenSSL's headers.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# Unpinned, so that each build has Debian's security fixes.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/provstream --create-home provstream
COPY --from=build /source/target/release/provstream /usr/local/bin/
USER 10001
WORKDIR /var/lib/provstream
ENTRYPOINT ["provstream"]
CMD ["--help"]
