# The same image as `cargo xtask image`, for machines with Docker or Podman:
#   docker build --file Containerfile --tag localhost/heliostat:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo rustc --locked --release --package heliostat --bin heliostat -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /source/target/release/heliostat /heliostat
USER 65532:65532
ENTRYPOINT ["/heliostat"]
CMD ["operator"]
