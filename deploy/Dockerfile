# From the project's root: docker build -f deploy/Dockerfile -t truetail .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY src src
COPY benches benches
# Linked statically, so that the image needs nothing else. Naming the target keeps that flag off build scripts.
RUN RUSTFLAGS="-C target-feature=+crt-static" \
    cargo install --locked --path . --root /out --target "$(rustc --print host-tuple)"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/truetail /truetail
USER 65532:65532
# As variables these beat a settings file. Set them anew to change them.
ENV TRUETAIL_LISTEN=:8080 TRUETAIL_ADMIN=:9925
EXPOSE 8080 9925
ENTRYPOINT ["/truetail"]
