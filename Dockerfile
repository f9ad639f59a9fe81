FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock README.md ./
COPY migrations migrations
COPY src src
RUN cargo build --release --locked --features cluster && install -s target/release/joind /usr/local/bin/

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home joind && install -d -o joind -m 700 /data /shared
COPY --from=build /usr/local/bin/joind /usr/local/bin/
USER 10001
# On this address joind serves only once a key has been made, or with --no-auth.
ENV JOIND_LISTEN=0.0.0.0:8080 JOIND_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
# The second call is for --tls-cert, whose certificate does not name this address.
HEALTHCHECK CMD curl -fsS http://127.0.0.1:8080/readyz || curl -fsSk https://127.0.0.1:8080/readyz
ENTRYPOINT ["joind"]
