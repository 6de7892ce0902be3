"""Runs a job with all three outputs, and reads them."""

import json
import re
import tempfile
import unittest
from pathlib import Path

import jobs

SCENES = jobs.PROGRAMS / "scenes"
SIMULATED_SSH = Path(__file__).resolve().parent.parent / "simulated-ssh"
TWO_HOSTS = ["--mca", "plm_rsh_agent", SIMULATED_SSH, "-H", "a:2,b:2"]
AWKWARD_NAME = '</script><img src=x onerror="document.title=1">\\"&amp;\x1b[2J é'


def line_of(source, mark):
    """As in "scenes.c:42": the line of a test program that has `mark` as its comment."""
    lines = Path(__file__).with_name(source).read_text().splitlines()
    number, = [i for i, line in enumerate(lines, 1) if f"/* {mark} */" in line]
    return f"{source}:{number}"


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.page_path, self.trace_path = self.folder / "page.html", self.folder / "trace.json"
        self.flags = ["--stats", "--report", self.page_path, "--trace", self.trace_path]

    def read_outputs(self):
        figures = re.search(r'"application/json">(.*?)</script>', self.page_path.read_text("utf-8"))
        self.page = json.loads(figures[1])
        self.calls = {call["name"]: (call["count"], call["sent"], call["received"])
                      for call in self.page["calls"]}
        self.trace = json.loads(self.trace_path.read_text("utf-8"))
        self.events = [event for event in self.trace["traceEvents"] if event["ph"] == "X"]

    def profile(self, *arguments, status=0):
        outcome = jobs.mpirun(*self.flags, *arguments, errors="replace")
        self.assertEqual(outcome.returncode, status, outcome.stderr)
        self.stats = outcome.stderr
        self.read_outputs()

    def profile_by_parameters(self, *command):
        outcome = jobs.run(*command, cwd=self.folder, env={
            "SLUICE_profile_stats": "1", "SLUICE_profile_report": self.page_path.name,
            "OMPI_MCA_profile_trace": str(self.trace_path)})
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.stats = outcome.stderr
        self.read_outputs()

    def events_of(self, rank, name):
        return [e for e in self.events if e["pid"] == rank + 1 and e["name"] == name]
