"""Creates or describes a tree of the files that a copy is most likely to change.

Usage: fidelity.py create|describe|describe-copy|use DIRECTORY
"""

import contextlib
import hashlib
import os
import sqlite3
import stat
import subprocess
import sys

MIB = 1 << 20
MTIME_NS = 981_173_106_123_456_789


def write_file(path: str, content: str = "content\n") -> None:
    with open(path, "w") as file:
        file.write(content)


def run_git(*args: str) -> None:
    subprocess.run(["git", "-C", "repository", "-c", "user.name=test", "-c", "user.email=test@example.com", *args], check=True)


def create_tree() -> None:
    with open("sparse", "wb") as file:
        for offset in (MIB, 100 * MIB + 1):
            file.seek(offset)
            file.write(b"data")
        file.truncate(200 * MIB)
    for path in ("renamed/inner", "unreadable/inner", "repository/source", "read-only", "setgid"):
        os.makedirs(path)
    for path in ("attributes", "owned", "setuid"):
        write_file(path)
    for path in ("renamed/inner", "unreadable/inner", "repository/source", "read-only"):
        write_file(path + "/file")
    write_file(os.fsdecode(b"not\xffutf8\nname"))
    for path in ("attributes", "read-only"):
        os.setxattr(path, "user.binary", b"\x00\xff\n")
        os.setxattr(path, "user.empty=%3D", b"")
    os.mkfifo("fifo", 0o640)
    for name, target in (("absolute", "/etc/shadow"), ("outside", "../../../shared"), ("loop", "loop"), ("long", "x/" * 1000)):
        os.symlink(target, name)
    for index, path in enumerate(("unreadable/inner/file", "fifo", "outside", "sparse")):
        os.link(path, f"hard-link-{index}", follow_symlinks=False)
    for path in ("owned", "absolute", "renamed"):
        with contextlib.suppress(OSError):  # The sandbox has a single user.
            os.chown(path, 1234, 2345, follow_symlinks=False)
    for path in ("attributes", "fifo", "loop", "renamed/inner"):
        os.utime(path, ns=(MTIME_NS, MTIME_NS), follow_symlinks=False)
    run_git("init", "--quiet", "--template=")
    run_git("add", ".")
    run_git("commit", "--quiet", "--message", "first")
    database = sqlite3.connect("database")
    database.executescript("pragma journal_mode=wal; create table numbers(value); insert into numbers values (1)")
    modes = {"attributes": 0o444, "setuid": 0o4755, "setgid": 0o3775, "read-only": 0o555, "unreadable/inner/file": 0}
    for path, mode in {**modes, "unreadable/inner": 0, "unreadable": 0}.items():
        try:
            os.chmod(path, mode)
        except PermissionError:  # Native denies set-id bits when the host's root starts it.
            os.chmod(path, mode & ~0o6000)
    for _ in range(20):
        os.mkdir("d" * 250)
        os.chdir("d" * 250)
    write_file("deep")
    os._exit(0)  # Closing the database would move its rows out of the write-ahead log.


def describe_tree(prefix: str, is_copy: bool, first_links: dict[int, str]) -> None:
    """Prints each entry of the working directory. With is_copy, omits the owners and set-id bits, which cp does not preserve."""
    for name in sorted(os.listdir()):
        info = os.lstat(name)
        path = prefix + ascii(name[:20])
        fields: list[object] = [path, stat.filemode(info.st_mode & ~0o6000 if is_copy else info.st_mode), info.st_mtime_ns]
        if not is_copy:
            fields.append(f"{info.st_uid}:{info.st_gid}")
        if not stat.S_ISDIR(info.st_mode):
            fields += [info.st_nlink, first_links.setdefault(info.st_ino, path), info.st_size]
        if stat.S_ISLNK(info.st_mode):
            fields.append(os.readlink(name))
        if not stat.S_ISREG(info.st_mode) and not stat.S_ISDIR(info.st_mode):
            print(*fields)
            continue
        is_unreadable = not info.st_mode & 0o400
        if is_unreadable:
            os.chmod(name, 0o500)
        fields += sorted((key, os.getxattr(name, key)) for key in os.listxattr(name) if key.startswith("user."))
        if stat.S_ISDIR(info.st_mode):
            os.chdir(name)
            describe_tree(path + "/", is_copy, first_links)
            os.chdir("..")
        else:
            with open(name, "rb") as file:
                for offset in (0, MIB, 100 * MIB):
                    fields.append(hashlib.sha256(os.pread(file.fileno(), MIB, offset)).hexdigest()[:8])
            fields.append(f"allocated_mib={info.st_blocks * 512 // MIB}")
        if is_unreadable:
            os.chmod(name, stat.S_IMODE(info.st_mode))
        print(*fields)


def use_tree() -> None:
    """Runs the operations that a layered file system can break."""
    os.rename("renamed", "moved")
    print(os.listdir("moved/inner"), os.path.exists("renamed"))
    run_git("mv", "source", "target")
    sys.stdout.flush()
    run_git("status", "--short")
    reader = sqlite3.connect("file:database?mode=ro", uri=True)
    print(reader.execute("select sum(value) from numbers").fetchone()[0])
    writer = sqlite3.connect("database")
    writer.executescript("insert into numbers values (2); pragma wal_checkpoint(truncate)")
    print(reader.execute("select sum(value) from numbers").fetchone()[0], writer.execute("pragma integrity_check").fetchone()[0])


command, directory = sys.argv[1:]
os.makedirs(directory, exist_ok=True)
os.chdir(directory)
if command == "create":
    create_tree()
elif command == "use":
    use_tree()
else:
    describe_tree("", command == "describe-copy", {})
