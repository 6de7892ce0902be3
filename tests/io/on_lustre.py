"""Striped files, on a stand-in for Lustre and GPFS; see lustre_client.c."""

import struct
import unittest
from collections import defaultdict

from jobs import PROGRAMS
from launching import SIMULATED, JobTest

KIB = 1 << 10


def plain_layout(unit, count, pattern=1):
    return struct.pack("=II16xIHH", 0x0BD10BD0, pattern, unit, count, 0)


class Stripes(JobTest):
    def write(self, hints="", hosts="a:2,b:2", settings=(), warning="^$"):
        """Returns the stripe, the number of servers and that of aggregators."""
        (self.folder / "data.writes").unlink(missing_ok=True)
        job = self.mpirun(*SIMULATED, "-H", hosts, "env", *settings,
                          f"LD_PRELOAD={PROGRAMS}/liblustre_client.so", PROGRAMS / "striped",
                          *hints.split(), cwd=self.folder)
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertRegex(job.stderr, warning)
        return job.stdout.strip()

    def writers(self, unit, servers=None):
        """The most ranks that wrote to one stripe, or to one of so many servers."""
        ranks = defaultdict(set)
        for line in (self.folder / "data.writes").read_text().splitlines():
            rank, offset, size = map(int, line.split())
            for stripe in range(offset // unit, (offset + size - 1) // unit + 1):
                ranks[stripe % servers if servers else stripe].add(rank)
        self.assertGreater(len(set.union(*ranks.values())), 1)
        return max(map(len, ranks.values()))

    def test_hints_lay_out_a_new_file_and_each_server_has_one_writer(self):
        self.assertEqual(self.write("striping_unit 200000 striping_factor 3",
                                    settings=["IN_TWO_CALLS=1"]), "262144 3 3")
        self.assertEqual(self.writers(256 * KIB, 3), 1)
        self.assertEqual(self.write("striping_unit 65536 striping_factor 2"), "262144 3 3")

    def test_all_servers_and_a_buffer_below_the_stripe(self):
        self.assertEqual(self.write("striping_factor -1 cb_buffer_size 5000"), "1048576 6 4")
        self.assertEqual(self.writers(1024 * KIB), 1)

    def test_a_refused_layout_is_named_and_the_default_taken(self):
        self.assertEqual(self.write("start_iodevice 9", warning="Lustre refuses.*data.*Invalid"),
                         "1048576 1 4")
        self.assertEqual(self.writers(1024 * KIB), 1)

    def test_a_progressive_layout_that_starts_on_the_metadata_server(self):
        parts = [(0, 64 * KIB, plain_layout(64 * KIB, 0, 0x100)),
                 (64 * KIB, 2**64 - 1, plain_layout(512 * KIB, 2))]
        layout = struct.pack("=IIIHH16x", 0x0BD60BD0, 32 + 80 * len(parts), 0, 0, len(parts))
        for index, (start, end, _) in enumerate(parts):
            layout += struct.pack("=IIQQIIIQI", index + 1, 0x10, start, end,
                                  32 + 48 * len(parts) + 32 * index, 32, 0, 0, 0)
        (self.folder / "data.lov").write_bytes(layout + b"".join(part[2] for part in parts))
        self.assertEqual(self.write(), "524288 2 4")
        self.assertEqual((self.writers(512 * KIB), self.writers(512 * KIB, 2)), (1, 2))

    def test_the_blocks_of_gpfs(self):
        self.assertEqual(self.write("striping_factor 3", settings=["BLOCK_SIZE=1048576"]),
                         "1048576 - 4")
        self.assertEqual(self.writers(1024 * KIB), 1)

    def test_the_largest_pages(self):
        self.assertEqual(self.write(hosts="a:4", settings=["BLOCK_SIZE=4096"]), "- - 4")
        self.assertEqual(self.writers(64 * KIB), 1)


unittest.main()
