"""A private machine for a test's daemons: its own network, host name, mounts and processes.

When the test ends, so does every process in it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

UNSHARE = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child",
           "--mount-proc"]
FOLDER = Path("/run/sandbox")


def skip(reason):
    print("skipped:", reason)
    sys.exit(77)


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True, stdin=subprocess.DEVNULL)


def enter(*commands):
    """Run this script again inside the sandbox; skip it without the right, or the commands."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if missing := [name for name in ("unshare", "ip", *commands) if not shutil.which(name)]:
        skip("needs " + ", ".join(missing))
    if os.getpid() != 1:
        if os.geteuid() != 0 or subprocess.run([*UNSHARE, "true"], check=False).returncode:
            skip("needs root, with the right to make namespaces")
        os.execvp("unshare", [*UNSHARE, sys.executable, *sys.argv])
    shell(f"""mount -t tmpfs -o mode=755 tmpfs /run; mkdir {FOLDER}; : >{FOLDER}/log
              ip link set lo up
              printf '127.0.0.1 localhost\\n198.51.100.1 h1\\n198.51.100.2 h2\\n' >{FOLDER}/hosts
              mount --bind {FOLDER}/hosts /etc/hosts; echo localhost >/proc/sys/kernel/hostname""")
    # Sandboxes repeat each other's host name and process ids, by which programs name their files.
    os.environ["TMPDIR"] = str(FOLDER)


def start_daemon(script):
    shell(f"({script}) >>{FOLDER}/log 2>&1 &")
