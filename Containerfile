# podman build -t localhost/elevon:v0.1.0 .    or    docker build -f Containerfile …

FROM docker.io/library/rust:1.95-trixie AS elevon
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package elevon

FROM docker.io/library/golang:1.26-trixie AS tools
ENV CGO_ENABLED=0
RUN go install -trimpath sigs.k8s.io/kustomize/kustomize/v5@v5.8.1 \
 && go install -trimpath helm.sh/helm/v4/cmd/helm@v4.2.0

FROM docker.io/library/debian:trixie-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -r /var/lib/apt/lists \
 && useradd --uid 65532 --user-group --home-dir /tmp elevon \
 && install --directory --owner elevon /cache
COPY --from=tools /go/bin/kustomize /go/bin/helm /usr/local/bin/
COPY --from=elevon /source/target/release/elevon /usr/local/bin/
COPY LICENSE NOTICE /usr/share/doc/elevon/
ENV XDG_CACHE_HOME=/cache
USER 65532
# A frozen leader is ended by a signal of its own, which the first process of a container would ignore.
ENTRYPOINT ["tini", "--", "elevon"]
