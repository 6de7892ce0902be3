"""Runs jobs for the tests that look at them from outside."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

PREFIX = Path(os.environ["TEST_PREFIX"])
PROGRAMS = Path(os.environ["TEST_PROGRAMS"])
MPIRUN = PREFIX / "bin" / "mpirun"


def run(*command, env=None, timeout=120, **options):
    """Run a command to its end, with `env` added to the environment; return its outcome."""
    options.setdefault("text", True)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([str(word) for word in command], env=os.environ | (env or {}),
                          capture_output=True, timeout=timeout, check=False, **options)


def mpirun(*arguments, **options):
    return run(MPIRUN, *arguments, **options)


def not_under_sanitizers(reason):
    """Decorate a test or a class that cannot work when Sluice is built with a sanitizer."""
    return unittest.skipIf(os.environ.get("TEST_SANITIZE"), reason)


def not_under_coverage(reason):
    """Decorate a test whose faults would also strike gcov's code."""
    return unittest.skipIf(os.environ.get("TEST_BUILD_TYPE") == "Coverage", reason)


def needs(*commands):
    """Decorate a test or a class that runs these commands."""
    return unittest.skipUnless(all(map(shutil.which, commands)), "needs " + ", ".join(commands))
