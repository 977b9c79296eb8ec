ARG BASE=berth-test/busybox
ARG GLOBAL=global
FROM --platform=$BUILDPLATFORM $BASE AS parent
ARG GLOBAL TARGETARCH GIVEN=default
ENV FIRST="a b" SECOND=$GLOBAL
ENV LEGACY value with spaces
RUN echo 'app:x:1000:1001::/home/app:/bin/sh' >>/etc/passwd && echo 'staff:x:50:app' >>/etc/group && \
    # a comment in a continuation
    mkdir -p -m 777 /out /workspace /root /tmp /run /var/tmp && ln -s /out /link
CMD ["inherited"]

FROM berth-test/busybox AS unused
RUN false

FROM parent
RUN ["/bin/sh", "-c", "echo \"$FIRST|$SECOND|$LEGACY|$GIVEN|$TARGETARCH|$HOME|$PWD|$PATH|$(umask)\" >/out/env"]
RUN for dir in /workspace /root /tmp /run /var/tmp; do echo kept >$dir/file; done
RUN mkdir -p /tree/sub && echo a >/tree/sub/a && rm /bin/vi
RUN mv /tree /moved; sleep 1000 &
RUN <<END
set -e
echo one >/out/heredoc
echo "$FIRST" >>/out/heredoc
END
RUN <<-END
	#!/bin/awk -f
	BEGIN { print "script" >"/out/script" }
END
RUN cat <<A >/out/a && cat <<'B' >/out/b
$GIVEN
A
$GIVEN
B
RUN --mount=type=cache,id=$GIVEN,target=/var/cache/deep/tool echo cached >/var/cache/deep/tool/file
RUN --mount=type=cache,id=$GIVEN,target=/link/cache,sharing=locked cp /out/cache/file /out/from-cache
RUN --mount=type=bind,source=dir,target=/mnt/dir --mount=source=top.txt,target=/mnt/file --mount=type=tmpfs,target=/scratch \
    cp -r /mnt/dir /mnt/file /out && ! touch /mnt/dir/new && touch /scratch/file
WORKDIR /src
RUN --mount=target=.,rw --mount=from=parent,source=/etc,target=/parent touch new && ls >/out/listing && cp /parent/group /out
RUN --mount=source=top.txt,target=lock --mount=source=other.txt,target=/out/a --mount=type=cache,target=/root/.tool/registry \
    cat lock /out/a >/root/.tool/sibling
RUN --mount=from=parent,target=whole ls whole/bin | wc -l >/out/whole
RUN --network=none echo offline >/out/offline
USER app
RUN --mount=type=cache,target=/private,uid=1000,gid=1001,mode=0700 stat -c '%u %g %a' /private >/out/cache-owner
RUN echo "$(id) $HOME $PWD" >/out/app && echo reopened >/dev/stdout
USER 1234:99
RUN echo "$(id -u) $(id -g) $HOME" >/out/numeric
SHELL ["/bin/sh", "-eu", "-c"]
RUN echo "$-" >/out/options
LABEL plain=1 "with space"="$FIRST"
EXPOSE 80 53/UDP 8000-8002
VOLUME ["/data", "/logs"]
STOPSIGNAL SIGQUIT
HEALTHCHECK --interval=5s --timeout=2s --start-period=1s --start-interval=3s --retries=4 CMD test -e /out
ONBUILD RUN true
MAINTAINER nobody
ENTRYPOINT exec sleep 1
