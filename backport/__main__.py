"""Sets up the process, then runs the command."""

import gc
import signal
import sys
from importlib import import_module
from typing import NoReturn


def main(module: str = "backport.cli.main") -> NoReturn:
    # Collections during the imports, and the last one at exit, would each take as long as a pick.
    gc.set_threshold(200_000)
    # A thread that git has answered must not wait the usual 5 ms, again and again, for one that computes.
    sys.setswitchinterval(0.0002)
    run = import_module(module).run

    # A cancelled CI job or a closed terminal must end the checks' processes too.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    code = run()
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
