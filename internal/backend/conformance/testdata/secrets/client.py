"""Prints the answers of a secretserver.Server's /check, /stream and /socket. The standard library has no HTTP/2."""

import os
import socket
import ssl
import sys
import urllib.parse
import urllib.request
from http.client import HTTPResponse

URL: str = sys.argv[1]
AUTHORIZATION: str = "Bearer " + os.environ["GITHUB_TOKEN"]


def open_path(path: str) -> HTTPResponse:
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
    return urllib.request.urlopen(urllib.request.Request(URL + path, headers={"Authorization": AUTHORIZATION}), context=context)


def exchange_message(message: bytes) -> str:
    address = urllib.parse.urlsplit(URL)
    plain = socket.create_connection((address.hostname, address.port))
    stream = ssl.create_default_context().wrap_socket(plain, server_hostname=address.hostname).makefile("rwb")
    stream.write(
        f"GET /socket HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: {AUTHORIZATION}\r\nConnection: Upgrade\r\n"
        "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
    )
    stream.flush()
    while stream.readline().strip():
        pass
    stream.write(bytes([0x81, 0x80 | len(message), 0, 0, 0, 0]) + message)
    stream.flush()
    return stream.read(stream.read(2)[1]).decode()


print(open_path("/check").read().decode(), end="")
for line in open_path("/stream"):
    print(line.decode(), end="")
    if line == b"first\n":
        open_path("/release").read()
print(exchange_message(b"hello"))
