FROM berth-test/busybox AS source
RUN echo 'app:x:1000:1001::/home/app:/bin/sh' >>/etc/passwd && echo 'staff:x:50:' >>/etc/group && \
    mkdir -p /out/kept /out/replaced/old /real/dir && echo a >/out/kept/a && echo b >/out/deleted && \
    ln /out/kept/a /out/hard && ln -s kept/a /out/soft && mkfifo /out/fifo && \
    chown -R 1000:50 /out/kept && chmod 2750 /out/kept && chmod 4755 /out/kept/a && chmod 700 /out && \
    ln -s /real/dir /absolute && ln -s ../../real /real/dir/up && ln -s /real/target /file-link && \
    echo hidden >/out/unreadable && chmod 0 /out/unreadable && mkdir -m 1777 /sticky
RUN rm -r /out/deleted /out/replaced && mkdir /out/replaced && echo new >/out/replaced/new

FROM source
COPY . /all
COPY top.txt /renamed
COPY top.txt /new/parents/
COPY top.txt /real
COPY top.txt /absolute/
COPY top.txt /absolute/up/through-links
COPY top.txt /file-link
COPY top.txt /sticky/
COPY dir /real
COPY dir/ /absolute
COPY *.txt d?r/sub/* absent-* /globs/
COPY link-to-dir link-to-file absolute-link /followed/
COPY ../../top.txt /clamped
COPY ["with space", "/with space/"]
COPY --chown=app top.txt /owned/by/name
COPY --chown=app:staff dir /owned/dir/
COPY --chown=7 top.txt /owned/number
COPY --chown=absent top.txt /owned/unknown
COPY --chmod=750 dir /modes/octal/
COPY --chmod=640 top.txt /modes/parent/file
COPY --chmod=u=rwX,go=X dir /modes/symbolic/
COPY --link --chown=5:6 dir /linked/deep/
COPY --link top.txt /sticky/linked
COPY --exclude=*.txt --exclude=**/*.md . /excluded/
COPY --exclude=sub --exclude=!sub/b.md dir /excluded-dir/
COPY --exclude=top.* *.txt /excluded-source/
COPY --parents dir/sub/b.md top.txt /parents/
COPY --parents --chown=app dir/./sub/* **/a.txt /pivot/
COPY --from=source /out /from/
COPY --from=0 --chown=9:9 /out/kept /out/soft /absolute/up/dir /from-chown/
COPY --from=berth-test/busybox /etc/passwd /from-image
ADD archive.tar /unpacked/plain
ADD --chown=app archive.tar.gz /unpacked/gzip/
ADD archive.tar.bz2 /unpacked/bzip2/
ADD archive.tar.xz /unpacked/xz/
ADD archive.tar.zst /absolute/
ADD --unpack=false archive.tar /unpacked/not/
ADD text.gz top.txt /unpacked/
COPY archive.tar /unpacked/copied/
USER app:staff
WORKDIR /work/in
WORKDIR relative
COPY top.txt .
COPY top.txt ../sibling
ARG NAME=world
COPY <<ONE <<-"TWO" ./
hello "$NAME" \$escaped
ONE
	literal $NAME
	TWO
COPY --chmod=755 <<END /script
#!/bin/sh
END
CMD ["/script"]
