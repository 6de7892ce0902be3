"""The verbs transport on made-up hosts and networks: several cards, each vendor's ways, few queue
pairs, and ports that lead nowhere. Each job has a fabric of its own in the stand-in libibverbs."""

import collections
import os
import re
import struct
import sys
import tempfile
import unittest
from pathlib import Path

import jobs
from on_device import TWO_HOSTS, VERBS, TrafficTest, stand_in_can_work

PROFILES = "mlx5", "bnxt_re", "irdma"
CROWDED = "more peers than queue pairs"
ON_LOOPBACK = "--mca", "btl_tcp_if_include", "lo"
# As `struct shared_card` in libibverbs/fabric.h.
Card = collections.namedtuple("Card", "bytes queue_pairs most_queue_pairs made_queue_pairs "
                                      "not_ready relaxed_regions")
CARD_LAYOUT = struct.Struct("6Q16x")


class Fabrics(TrafficTest):
    def fabric(self, cards=1, **settings):
        """Make a fabric whose hosts have so many cards, and return the environment for it."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for card in range(cards):
            (self.folder / f"class/infiniband/card_{card}").mkdir(parents=True)
        libraries = [str(jobs.PROGRAMS / "stand-in"), os.environ.get("LD_LIBRARY_PATH")]
        return {"SYSFS_PATH": folder.name, "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
                "STAND_IN_VERBS_FABRIC": str(self.folder / "fabric"),
                **{f"STAND_IN_VERBS_{name.upper()}": str(value)
                   for name, value in settings.items()}}

    def cards(self, count=1):
        with open(self.folder / "fabric", "rb") as fabric:
            return [Card(*CARD_LAYOUT.unpack(fabric.read(CARD_LAYOUT.size))) for _ in range(count)]

    def two_sockets(self, cards):
        """Return for each socket a sysfs in which it has all the CPUs, and half of the cards."""
        views = [self.folder / f"socket{socket}" for socket in range(2)]
        for socket, view in enumerate(views):
            files = {"devices/system/node/online": "0-1"}
            for node, distances in enumerate(["10 32", "32 10"]):
                files[f"devices/system/node/node{node}/distance"] = distances
                files[f"devices/system/node/node{node}/cpulist"] = "0-8191" * (node == socket)
            for card in range(cards):
                files[f"class/infiniband/card_{card}/device/numa_node"] = 2 * card // cards
            for name, text in files.items():
                (view / name).parent.mkdir(parents=True, exist_ok=True)
                (view / name).write_text(f"{text}\n")
        return views

    @staticmethod
    def each_rank(*settings):
        """Words that give rank n the nth of these assignments of variables, in a cycle."""
        cases = " ".join(f"{n}) export {text};;" for n, text in enumerate(settings))
        return ("sh", "-c", f'case $((OMPI_COMM_WORLD_RANK % {len(settings)})) in {cases} esac; '
                            'exec "$@"', "sh")

    def assert_even(self, loads):
        mean = sum(loads) / len(loads)
        self.assertGreater(mean, 0)
        for load in loads:
            self.assertAlmostEqual(load, mean, delta=mean / 10, msg=loads)

    def test_ranks_take_equal_cards_in_turn(self):
        self.counters("sizes", *VERBS, "--mca", "btl_verbs_rails", 1, ranks=8, env=self.fabric(4))
        self.assert_even([card.bytes for card in self.cards(4)])

    def test_eight_ranks_on_two_sockets_load_four_cards_evenly(self):
        env = self.fabric(4)
        sockets = [f"SYSFS_PATH={view}" for view in self.two_sockets(4)]
        self.counters("stream", *VERBS, *self.each_rank(*sockets), ranks=8, env=env)
        self.assert_even([card.bytes for card in self.cards(4)])

    def test_a_large_message_is_striped_over_the_near_cards_only(self):
        env = self.fabric(8, profile="bnxt_re")
        env["SYSFS_PATH"] = str(self.two_sockets(8)[1])
        seen = self.counters("stream", *VERBS, env=env)
        self.assertEqual(seen["verbs_copied_transfers"], 0)
        loads = [card.bytes for card in self.cards(8)]
        self.assertEqual(loads[:4], [0] * 4)
        self.assertGreater(min(loads[4:]), sum(loads) / 10, loads)

    def test_sluice_info_names_the_cards_and_a_link_that_fell_back(self):
        flags = *TWO_HOSTS, *ON_LOOPBACK, "-n", 4
        survey = jobs.PREFIX / "bin/sluice_info", "--network"
        job = jobs.mpirun("--mca", "btl_verbs_rails", 1, *flags, *survey, env=self.fabric(2))
        self.assertEqual(re.findall(r"card_\S+", job.stdout), ["card_0:1", "card_1:1"] * 2)
        self.assertEqual(job.stdout.count(" verbs "), 4)
        hosts = self.each_rank(*["STAND_IN_VERBS_HOST=0"] * 2,
                               *["STAND_IN_VERBS_HOST=1 STAND_IN_VERBS_DEAD_CARDS=1"] * 2)
        job = jobs.mpirun("--mca", "btl_route_timeout", 1, *flags, *hosts, *survey,
                          env=self.fabric())
        self.assertEqual(len(re.findall(" tcp .*the best transport is dead", job.stdout)), 4)

    def test_ranks_with_different_numbers_of_cards(self):
        fewer = self.each_rank("SLUICE_btl_verbs_rails=4", "SLUICE_btl_verbs_rails=1",
                               "SLUICE_btl_verbs_rails=2")
        self.counters("huge-all-to-all", *VERBS, *fewer, ranks=3, env=self.fabric(4))

    def test_slow_ports_and_other_networks_are_not_used(self):
        env = self.fabric(5, slow_cards=0b10, other_subnet_cards=0b1, down_cards=0b100)
        self.counters("sizes", *VERBS, env=env,
                      warning="card_0:1 is not used.*another network.*btl_verbs_if_include")
        self.assertEqual([card.bytes > 0 for card in self.cards(5)], [0, 0, 0, 1, 1])

    def test_a_named_port_that_is_down_is_reported(self):
        self.counters("sizes", *VERBS, "--mca", "btl_verbs_if_include", "card_0,card_1",
                      env=self.fabric(2, down_cards=0b10), warning="card_1:1 is not active")

    def test_a_stripe_that_leads_nowhere_is_not_trusted(self):
        seen = self.counters("stream", *VERBS, "--mca", "btl_verbs_timeout", 31,
                             env=self.fabric(4, dead_cards=0b1000))
        self.assertEqual(seen["verbs_copied_transfers"], 0)

    def test_a_stripe_that_fails_costs_only_its_message(self):
        seen = self.counters("stream", *VERBS, "--mca", "btl_verbs_timeout", 12,
                             env=self.fabric(4, dead_cards=0b1000, dead_after=1),
                             warning="do without card_[023]:1.*retry counter exceeded")
        self.assertLessEqual(seen["verbs_copied_transfers"], 2)
        self.assertGreaterEqual(seen["verbs_rdma_transfers"], 4)

    def test_each_vendor(self):
        for profile in PROFILES[1:]:
            with self.subTest(profile):
                for case, counter in ("sizes", "rdma_transfers"), ("window", "window_accesses"):
                    seen = self.counters(case, *VERBS, env=self.fabric(profile=profile))
                    self.assertGreater(seen[f"verbs_{counter}"], 0)
                job = jobs.run(jobs.PROGRAMS / "link_failure", "verbs",
                               env=self.fabric(profile=profile))
                self.assertEqual((job.returncode, job.stdout, job.stderr), (0, "passed\n", ""))

    def test_the_search_for_a_neighbour_may_time_out(self):
        env = self.fabric(profile="bnxt_re", route_timeout_every=3)
        self.counters("all-to-all", *VERBS, ranks=6, env=env)

    def test_the_partition_is_one_with_full_membership(self):
        self.counters("sizes", *VERBS, env=self.fabric(partition_keys="0x7fff 0 0x8005"))
        tables = self.each_rank("STAND_IN_VERBS_PARTITION_KEYS='0x8005 0x8006'",
                                "STAND_IN_VERBS_PARTITION_KEYS='0x8006 0x8005'")
        self.counters("sizes", *VERBS, "--mca", "btl_verbs_partition_key", "0x6", *tables,
                      env=self.fabric())
        self.counters("sizes", "--mca", "btl", "self,verbs,tcp", *ON_LOOPBACK, *tables,
                      env=self.fabric(), warning="different partitions.*btl_verbs_partition_key")

    def test_a_partition_that_cannot_be_used_is_named(self):
        said = self.refusal("sizes", *VERBS, env=self.fabric(partition_keys="0x7fff"))
        self.assertIn("card_0:1 is a full member of no partition", said)
        said = self.refusal("sizes", *VERBS, "--mca", "btl_verbs_partition_key", "0x8009",
                            env=self.fabric())
        self.assertRegex(said, "card_0:1 is no full member .* btl_verbs_partition_key")

    def test_a_port_that_leads_nowhere_gives_way_to_tcp(self):
        hosts = self.each_rank(*["STAND_IN_VERBS_HOST=0"] * 2,
                               *["STAND_IN_VERBS_HOST=1 STAND_IN_VERBS_DEAD_CARDS=1"] * 2)
        for profile in PROFILES[:2]:
            with self.subTest(profile):
                seen = self.counters("sizes", *TWO_HOSTS, *ON_LOOPBACK, "--mca", "btl",
                                     "self,sm,verbs,tcp", *hosts, ranks=4,
                                     env=self.fabric(profile=profile),
                                     warning="verbs does not reach")
                self.assertEqual(seen["verbs_connections"], 0)

    def test_all_to_all_of_64_ranks_with_16_queue_pairs_each(self):
        env = self.fabric(max_qp=2 * 64 * 16, max_qp_of_process=16)
        seen = self.counters("large-all-to-all", *VERBS, ranks=64, env=env, warning=CROWDED)
        self.assertEqual(seen["verbs_rdma_transfers"], 63)
        self.assertEqual(self.cards()[0].queue_pairs, 0)

    def test_connections_close_under_striped_messages_and_lost_datagrams(self):
        env = self.fabric(2, profile="irdma", drop_every=7, defer=1, command_us=2000,
                          max_qp_of_process=6)
        seen = self.counters("huge-all-to-all", *VERBS, "--mca", "btl_verbs_queue_pairs", 3,
                             ranks=5, env=env, warning=CROWDED)
        self.assertEqual(seen["verbs_copied_transfers"], 0)

    def test_a_card_that_has_fewer_queue_pairs_left_than_it_said(self):
        hosts = self.each_rank("STAND_IN_VERBS_MAX_QP=5", *["STAND_IN_VERBS_HOST=1"] * 7)
        for profile in "mlx5", "irdma":
            with self.subTest(profile):
                self.counters("all-to-all", *VERBS, "--mca", "btl_verbs_queue_pairs", 8, *hosts,
                              ranks=8, env=self.fabric(profile=profile), warning=CROWDED)

    def test_peers_that_answer_once_and_then_compute_do_not_hold_all_queue_pairs(self):
        env = self.fabric() | {"TEST_STEPS_FILE": str(self.folder / "steps")}
        self.counters("hasty-workers", *VERBS, "--mca", "btl_verbs_queue_pairs", 5, ranks=10,
                      env=env, warning=CROWDED)

    def test_incast_from_a_thousand_ranks(self):
        senders = 100 if os.environ.get("TEST_SANITIZE") else 1000
        env = self.fabric(no_memlock=1) | {"SLUICE_btl_verbs_queue_pairs": "64",
                                           "SLUICE_btl_verbs_receive_buffers": "64",
                                           "SLUICE_btl_verbs_buffer_size": "2048"}
        job = jobs.run(jobs.PROGRAMS / "incast", senders, env=env)
        if job.returncode == 77:
            self.skipTest("needs more descriptors")
        self.assertEqual((job.returncode, job.stdout), (0, "passed\n"), job.stderr)
        self.assertGreater(self.cards()[0].not_ready, 0)

    def test_the_receive_queue_grows_with_the_peers(self):
        flags = *VERBS, "--mca", "btl_verbs_buffer_size", 2048
        few, many = (self.counters("all-to-all", *flags, ranks=ranks, env=self.fabric())
                     for ranks in (2, 18))
        self.assertGreaterEqual(many["verbs_buffers"] - few["verbs_buffers"], 512 * 2048)

    def test_relaxed_ordering(self):
        for is_relaxed in 1, 0:
            self.counters("sizes", *VERBS, "--mca", "btl_verbs_relaxed_ordering", is_relaxed,
                          env=self.fabric())
            self.assertEqual(self.cards()[0].relaxed_regions > 0, is_relaxed)

    def test_private_windows_use_messages_where_a_fork_would_take_their_pages(self):
        seen = self.counters("forked-window", *VERBS, env=self.fabric(old_fork=1),
                             warning="go as messages.*RDMAV_FORK_SAFE")
        self.assertEqual(seen["verbs_window_accesses"], 0)
        self.counters("forked-window", *VERBS,
                      env=self.fabric(old_fork=1) | {"RDMAV_FORK_SAFE": "1"})

    def test_a_cache_that_cannot_work_says_so(self):
        for missing, words in ("call", "forbidden"), ("write-protect", "6.10 on arm64|forbidden"):
            wrapper = jobs.PROGRAMS / "without_userfaultfd", missing
            self.counters("repeat", *VERBS, *wrapper, env=self.fabric(),
                          warning=f"registered for each transfer.*({words})")
        self.counters("allocated", *VERBS, *wrapper, env=self.fabric())


if __name__ == "__main__":
    if not stand_in_can_work():
        print("skipped: the stand-in needs Linux 5.14 and process_vm_readv")
        sys.exit(77)
    unittest.main()
