# The template `base`: Debian with Python, Node.js, git and a C compiler, for the user `user` with sudo.
FROM node:26-slim

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      build-essential ca-certificates curl git iproute2 jq less openssh-client procps \
      python-is-python3 python3 python3-dev python3-pip python3-venv sudo unzip wget xz-utils \
 && rm -rf /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED

# As on E2B, `user` has the id 1000, and can install packages globally with pip and npm.
RUN if id node >/dev/null 2>&1; then userdel node && rm -rf /home/node; fi \
 && useradd --create-home --uid 1000 --shell /bin/bash user \
 && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user \
 && chmod 440 /etc/sudoers.d/user \
 && mkdir -m 777 /code \
 && find /usr/local -type d -exec chown user:user {} + \
 && sed -i 's/^\( *\)PATH="\(.*\)"$/\1PATH="${PATH:-\2}"/' /etc/profile

ENV LANG=C.UTF-8
USER user
WORKDIR /home/user
