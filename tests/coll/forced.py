"""Every algorithm gives the right results, and the same bits, when its parameter forces it.

CI runs a sample. With TEST_SWEEP set, each setting runs on 1 to 33 ranks and on every placement.
"""

import os
import unittest
from pathlib import Path

from jobs import PROGRAMS, mpirun

SSH = Path(__file__).resolve().parent.parent / "simulated-ssh"

# The collectives have a parameter each, so one setting forces an algorithm of every one.
FOR_SMALL_DATA = dict(
    coll_bcast_algorithm="tree", coll_reduce_algorithm="whole", coll_gather_algorithm="tree",
    coll_reduce_scatter_algorithm="rounds", coll_allgather_algorithm="rounds",
    coll_alltoall_algorithm="bruck", coll_scan_algorithm="doubling")
FOR_LARGE_DATA = dict(
    coll_bcast_algorithm="pipeline", coll_reduce_algorithm="pieces", coll_gather_algorithm="direct",
    coll_reduce_scatter_algorithm="direct", coll_allgather_algorithm="ring",
    coll_alltoall_algorithm="direct", coll_scan_algorithm="pipeline")
SETTINGS = {
    "small": dict(FOR_SMALL_DATA, coll_radix=4, coll_hierarchy="on", coll_leaders=2,
                  coll_sm_pool_limit=0),
    "large": dict(FOR_LARGE_DATA, coll_radix=2, coll_hierarchy="on", coll_leaders=3,
                  coll_segment_size="20k"),
    "wide": dict(FOR_LARGE_DATA, coll_radix=8, coll_leaders=1),
    "flat": dict(coll_radix=16, coll_hierarchy="off"),
    "relayed": dict(coll_hierarchy="on", coll_gather_algorithm="direct"),
    "automatic": {},
}

# The ranks of each host, and how they are dealt out.
UNEVEN = ((3, 4, 3), "slot")
DEALT = ((3, 2, 3, 2), "node")
EVEN = ((2, 2, 2), "node")
MANY = ((2, 1, 2, 3, 1, 1, 2, 1, 1, 2, 1), "slot")
PLACEMENTS = (UNEVEN, DEALT, EVEN, MANY, ((1, 9), "slot"), ((4,) * 9, "slot"), ((1,) * 13, "slot"),
              ((5, 4, 4, 7, 4, 4, 6), "node"), ((4, 5, 4, 4, 6, 4, 4, 4, 4, 5), "slot"))


class Forced(unittest.TestCase):
    def passes(self, where, setting, program, *arguments):
        parameters = dict(SETTINGS[setting])
        if isinstance(where, int):
            parameters["coll_sm_pool_limit"] = 0
            flags = ["-n", where]
        else:
            sizes, policy = where
            parameters.update(plm_rsh_agent=SSH, btl_tcp_if_include="lo")
            hosts = ",".join(f"h{host}:{size}" for host, size in enumerate(sizes))
            flags = ["-n", sum(sizes), "-H", hosts, "--map-by", policy]
        flags += [word for name, value in parameters.items() for word in ("--mca", name, value)]
        outcome = mpirun(*flags, PROGRAMS / program, *arguments)
        self.assertEqual(outcome.returncode, 0, f"{where}, {setting}: {outcome.stderr}")
        return outcome.stdout

    def test_on_one_host(self):
        self.passes(7, "small", "model", 1)
        self.passes(6, "large", "model", 1)

    def test_across_hosts(self):
        self.passes(UNEVEN, "large", "model", 1)
        self.passes(DEALT, "small", "model", 1)
        self.passes(EVEN, "small", "model", 1)

    def test_relays(self):
        self.passes(DEALT, "large", "relays")
        self.passes(((9, 8, 9, 9, 8), "slot"), "automatic", "relays")
        self.passes(((2, 1, 1), "slot"), "relayed", "errors")
        self.passes(UNEVEN, "relayed", "tolerated")

    def test_all_algorithms_give_the_same_bits(self):
        where = ((2, 3, 2, 2, 2), "slot")
        self.assertEqual(self.passes(where, "small", "bits", 1),
                         self.passes(where, "large", "bits", 2))

    @unittest.skipUnless(os.environ.get("TEST_SWEEP"), "takes several minutes")
    def test_sweep(self):
        for where in (*PLACEMENTS, *range(1, 34)):
            digests = set()
            for setting in SETTINGS:
                if setting == "relayed" and where not in PLACEMENTS:
                    continue
                with self.subTest(where=where, setting=setting):
                    self.passes(where, setting, "model", 1)
                    # Without the hierarchy, operands are combined in another order.
                    if setting != "flat":
                        digests.add(self.passes(where, setting, "bits", 1))
            self.assertEqual(len(digests), 1, where)


if __name__ == "__main__":
    unittest.main()
