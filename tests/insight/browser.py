"""The report, as Chromium draws it."""

import html
import os
import re
import shutil
import sys
import unittest

import jobs
from profiles import AWKWARD_NAME, SCENES, Case

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         *(["--no-sandbox"] if os.geteuid() == 0 else [])]

# Added to the page, to use it as a reader would.
READER = """<script>
document.querySelectorAll("#measures button")[1].click();
const map = document.getElementById("map"), plot = map.firstChild.getBoundingClientRect();
map.dispatchEvent(new PointerEvent("pointermove",
    {clientX: plot.x + plot.width / 6, clientY: plot.y + plot.height / 2}));
</script>"""


class Browser(Case):
    def text_of(self, tag, name):
        inside = re.search(rf'<{tag} id="{name}".*?>(.*?)</{tag}>', self.document, re.DOTALL)[1]
        return html.unescape(re.sub(r"(<[^>]*>)+", "|", inside))

    def test_page_shows_the_figures_and_names_as_text(self):
        self.profile("-n", 3, SCENES, "flood", AWKWARD_NAME)
        with self.page_path.open("a") as page:
            page.write(READER)
        outcome = jobs.run(CHROMIUM, *FLAGS, f"--user-data-dir={self.folder}/browser", "--dump-dom",
                           self.page_path.as_uri(), encoding="utf-8")
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.document = re.sub(r"<script.*?</script>", "", outcome.stdout, flags=re.DOTALL)

        self.assertNotRegex(self.document, r"<img|NaN|undefined|Infinity")
        self.assertEqual(self.text_of("h1", "command"), f"{SCENES} flood {AWKWARD_NAME}")
        self.assertIn(f"from rank 1, tag 77, on {AWKWARD_NAME}", self.text_of("ul", "findings"))
        self.assertRegex(self.text_of("table", "calls"), r"\|MPI_Send\|2,300\|.*?%\|2.25 MiB\|")
        self.assertIn("|1|0|1.95 MiB|2,001|sm|", self.text_of("table", "pairs"))
        self.assertIn("|2,001|301|", self.text_of("svg", "map"))
        self.assertIn("From rank 1 to rank 0\n1.95 MiB in 2,001 messages by sm",
                      self.text_of("div", "tip"))
        minor = [call["name"] for call in self.page["calls"][1:]
                 if call["ns"] < self.page["life"] / 1000]
        self.assertEqual(re.findall(r'<tr hidden=""><td[^>]*>(\w+)', self.document), minor)
        self.assertEqual(f">Show {len(minor)} call" in self.document, bool(minor))
        for chart in "split", "sizes", "resident", "pooled":
            self.assertRegex(self.document, rf'<svg id="{chart}"((?!</svg>).)*<path d="M')


if not CHROMIUM:
    print("needs chromium")
    sys.exit(77)
unittest.main()
