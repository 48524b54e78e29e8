"""The MCP server command in a client's configuration. It copies bytes between stdio and the proxy's Unix socket.

It runs as a script without site packages, and exits when either side closes.
"""

import os
import socket
import sys
import threading

_CHUNK_BYTES = 2**16


def _copy_until_closed(source: int, destination: int) -> None:
    try:
        while data := os.read(source, _CHUNK_BYTES):
            while data:
                data = data[os.write(destination, data) :]
    finally:
        os._exit(0)


if __name__ == "__main__":
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(sys.argv[1])
    threading.Thread(target=_copy_until_closed, args=(connection.fileno(), sys.stdout.fileno())).start()
    _copy_until_closed(sys.stdin.fileno(), connection.fileno())
