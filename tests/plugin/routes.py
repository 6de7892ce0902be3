"""Routes that are proved, and routes that are given up, on a transport that behaves as told."""

import re
import unittest
from concurrent.futures import ThreadPoolExecutor

from jobs import PROGRAMS, mpirun

WARNING = "moody does not reach rank"


def job(ranks, mood, *arguments, others=",tcp"):
    return mpirun("-n", ranks, "--mca", "btl", f"self,{PROGRAMS / 'libmoody.so'}{others}",
                  "--mca", "btl_moody_mood", mood, "--mca", "btl_route_timeout", 1,
                  "--mca", "btl_base_verbose", 1, PROGRAMS / "in_order", *arguments)


class Routes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """The jobs mostly wait, so they wait together."""
        with ThreadPoolExecutor(8) as pool:
            cls.jobs = {"computing": pool.submit(job, 2, "prompt", 3),
                        "silent": pool.submit(job, 4, "silent"),
                        "silent and computing": pool.submit(job, 2, "silent", 2),
                        "erratic": pool.submit(job, 6, "erratic"),
                        "broken": pool.submit(job, 2, "broken"),
                        "alone": pool.submit(job, 2, "broken", others=""),
                        "one-way": pool.submit(job, 2, "one-way")}

    def routes(self, name, ranks, warnings):
        """The transport of each pair of ranks, on which its two ends must agree."""
        outcome = self.jobs[name].result()
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertEqual(outcome.stderr.count(WARNING), warnings, outcome.stderr)
        found = re.findall(r"rank (\d) on \S+ reaches rank (\d) by (\w+)", outcome.stderr)
        self.assertEqual(len(found), ranks * (ranks - 1), outcome.stderr)
        self.assertEqual(set(found), {(other, one, way) for one, other, way in found})
        return {(int(one), int(other)): way for one, other, way in found}

    def test_a_peer_that_computes_keeps_its_route(self):
        self.assertEqual(self.routes("computing", 2, warnings=0)[0, 1], "moody")

    def test_silent_routes_are_given_up_with_one_warning(self):
        self.assertEqual(set(self.routes("silent", 4, warnings=1).values()), {"tcp"})
        self.assertEqual(self.routes("silent and computing", 2, warnings=1)[0, 1], "tcp")

    def test_a_proof_that_crosses_the_question_loses_nothing(self):
        routes = self.routes("erratic", 6, warnings=1)
        self.assertEqual((routes[0, 1], routes[0, 2]), ("moody", "tcp"))

    def test_a_failure_before_the_proof_is_named_and_survived(self):
        self.assertEqual(self.routes("broken", 2, warnings=1)[0, 1], "tcp")
        self.assertIn("rank 0: the cable is out", self.jobs["broken"].result().stderr)

    def test_a_route_fails_if_it_is_the_last_or_has_carried_frames(self):
        for name in ("alone", "one-way"):
            outcome = self.jobs[name].result()
            self.assertNotEqual(outcome.returncode, 0)
            self.assertIn("the moody link to rank 0 failed: the cable is out", outcome.stderr)


if __name__ == "__main__":
    unittest.main()
