"""Ask the server in `warm.py` to run a script in this process group, and exit as it does."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    request = [os.getpgrp(), os.getcwd(), dict(os.environ), sys.argv[2:]]  # noqa: PTH109
    os.chdir(sys.argv[1])
    with socket.socket(socket.AF_UNIX) as server:
        server.connect("socket")
        socket.send_fds(server, [b"."], [1, 2])
        server.sendall(f"{json.dumps(request)}\n".encode())
        sys.exit(ord(server.recv(1) or b"\1"))
