FROM berth-test/busybox AS whole
RUN mkdir -p /usr/lib && ln -s usr/lib /lib && echo library >/lib/file && rm -r /opt

FROM scratch
COPY --from=berth-test/busybox /bin/busybox /tools/
RUN ["/tools/busybox", "mkdir", "/created"]
ENV PATH=/tools
RUN ["busybox", "touch", "/created/file"]
COPY --from=whole / /
COPY --from=whole /lib/file /bin/sh /resolved/
CMD ["--help"]
ENTRYPOINT ["busybox"]
