FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p midcall && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/midcall /usr/local/bin/midcall
COPY --from=build --chown=nonroot:nonroot /data /data
WORKDIR /data
VOLUME /data
ENV MIDCALL_LISTEN=0.0.0.0:7400
EXPOSE 7400
ENTRYPOINT ["/usr/local/bin/midcall"]
CMD ["serve"]
