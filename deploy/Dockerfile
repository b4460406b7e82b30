# From the project's root: docker build -f deploy/Dockerfile -t truetail .
FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update -qq && apt-get install -qq --no-install-recommends nginx-light nghttp2-client \
    && rustup component add llvm-tools
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY src src
COPY benches benches
COPY scripts/build-static scripts/
# Linked statically, so that the image needs nothing else.
RUN scripts/build-static

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/static/truetail /truetail
USER 65532:65532
# As variables these beat a settings file. Set them anew to change them.
ENV TRUETAIL_LISTEN=:8080 TRUETAIL_ADMIN=:9925
EXPOSE 8080 9925
ENTRYPOINT ["/truetail"]
