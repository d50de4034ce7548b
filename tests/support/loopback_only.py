"""Runs a command in a network namespace that has only loopback. Put `ISOLATED` before it."""

import os
import socket
import sys
from fcntl import ioctl
from struct import pack

SET_INTERFACE_FLAGS, UP_AND_RUNNING = 0x8914, 0x41
ISOLATED = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"]), sys.executable, __file__]

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    ioctl(socket.socket(), SET_INTERFACE_FLAGS, pack("16sH22x", b"lo", UP_AND_RUNNING))
    os.execvp(sys.argv[1], sys.argv[1:])
