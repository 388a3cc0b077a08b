# A long-poll worker. This file has never been built: see docs/aws.md.
#
#     docker build -f infra/Dockerfile -t promptmill .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

# It has glibc and root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/promptmill /usr/local/bin/promptmill
ENV PROMPTMILL_BACKEND=aws
ENTRYPOINT ["promptmill"]
CMD ["worker"]
