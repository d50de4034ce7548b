"""Starts two Ray nodes, runs backport against them, and takes a node away when a check asks for it.

usage, in a network namespace of its own: ray_cluster.py SIGNAL_FILE ARGUMENT...
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ray.cluster_utils import Cluster

results = os.dup(1)  # Standard output is backport's alone.
os.dup2(2, 1)
signal_file, arguments = Path(sys.argv[1]), sys.argv[2:]
small = {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1", "include_log_monitor": False}
# Sockets live there, and their paths must be short.
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    os.environ["RAY_TMPDIR"] = folder
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=1, include_dashboard=False, **small)
        second = cluster.add_node(num_cpus=2, **small)
        process = subprocess.Popen(
            [sys.executable, "-m", "backport", *arguments, "--ray", cluster.address], stdout=results
        )
        while process.poll() is None and not signal_file.exists():
            time.sleep(0.1)
        if signal_file.exists():
            cluster.add_node(num_cpus=2, **small)
            cluster.remove_node(second, allow_graceful=False)
        sys.exit(process.wait())
    finally:
        cluster.shutdown()
