# Berth as a service: every profile's gateway, and the dashboard, under s6.
#
#   docker build -t berth:local .
#
# BASE is any Debian or Ubuntu image. BUILDER needs Go and make.
ARG BASE=debian:trixie-slim
ARG BUILDER=golang:1.27-trixie

FROM ${BASE} AS runtime

# Before Debian 13, Docker's client comes only with the engine, and is taken out of that package.
RUN set -eu; export DEBIAN_FRONTEND=noninteractive; \
    apt-get update -qq; \
    apt-get install -y -qq --no-install-recommends s6 ca-certificates git openssh-client procps; \
    if apt-cache policy docker-cli | grep -q 'Candidate: [0-9]'; then \
        apt-get install -y -qq --no-install-recommends docker-cli; \
    else \
        cd /tmp; apt-get download -qq docker.io; \
        dpkg-deb --fsys-tarfile docker.io_*.deb | tar -xC / ./usr/bin/docker; rm docker.io_*.deb; \
    fi; \
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# The two directories are open to all, so that `--user` may name anyone. A boot as root closes them.
RUN set -eu; \
    groupadd --gid 10000 berth; \
    useradd --uid 10000 --gid berth --home-dir /opt/data/home --no-create-home --shell /bin/bash berth; \
    install -d -m 1777 /opt/data /run/service; \
    ln -s berth /usr/local/bin/berth-init; \
    touch /etc/berth-image

ENV BERTH_HOME=/opt/data LANG=C.UTF-8
VOLUME /opt/data
# The HTTP API and the dashboard. Both are off until they are asked for.
EXPOSE 8642 9119
ENTRYPOINT ["/usr/local/bin/berth-init"]
CMD []

FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN make build VERSION="$VERSION"

FROM runtime
COPY --from=build /src/bin/berth /usr/local/bin/berth
