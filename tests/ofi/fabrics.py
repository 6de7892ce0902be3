"""The ofi transport on a stand-in for Slingshot, EFA and Omni-Path (stand_in.c), with no flag that
asks for it: a made-up /sys has the cards."""

import ctypes
import platform
import re
import tempfile
import unittest
from pathlib import Path

from jobs import PREFIX, PROGRAMS, mpirun, not_under_sanitizers
from launching import SIMULATED

LARGE = PROGRAMS / "large"
CARD_FILES = {"cxi": "class/cxi/cxi0", "efa": "bus/pci/drivers/efa/0000:10:00.0",
              "opx": "bus/pci/drivers/hfi1/0000:10:00.0"}
USERFAULTFD, USER_MODE_ONLY = {"x86_64": 323, "aarch64": 282}.get(platform.machine(), -1), 1
needs_userfaultfd = unittest.skipIf(ctypes.CDLL(None).syscall(USERFAULTFD, USER_MODE_ONLY) < 0,
                                    "userfaultfd is not allowed here")


def job(fabric, *command, ranks=2, nodes=(0,), flags=(), env=None, **settings):
    """`nodes` has each card's NUMA node. Every CPU is on node 0."""
    files = {CARD_FILES[fabric]: "", "devices/system/node/online": "0-1",
             "devices/system/node/node0/cpulist": "0-4095",
             "devices/system/node/node0/distance": "10 21",
             "devices/system/node/node1/distance": "21 10"}
    files |= {f"bus/pci/devices/0000:1{card}:00.0/numa_node": str(node)
              for card, node in enumerate(nodes)}
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text + "\n")
        variables = {f"STAND_IN_FABRIC_{name.upper()}": str(value)
                     for name, value in (settings | {"cards": len(nodes)}).items()}
        variables |= {"STAND_IN_FABRIC": fabric, "SYSFS_PATH": root,
                      "LD_LIBRARY_PATH": str(PROGRAMS / "stand-in"),
                      "ASAN_OPTIONS": "detect_leaks=0", "FI_PROVIDER": "tcp,ofi_rxm",
                      # The provider beneath needs few buffers, and starts sooner with few.
                      "FI_OFI_RXM_MSG_RX_SIZE": "128", "FI_OFI_RXM_MSG_TX_SIZE": "128"}
        return mpirun("-n", ranks, "--mca", "btl", "^sm,verbs", *flags,
                      *(command or (LARGE, 2)), env=variables | (env or {}))


class Fabrics(unittest.TestCase):
    def domains(self, outcome, *warning):
        """What each domain has reported, by rank and card. There is that one warning, or none."""
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertEqual(outcome.stderr.count("sluice:"), bool(warning), outcome.stderr)
        for phrase in warning:
            self.assertIn(phrase, outcome.stderr)
        found = [dict(word.split("=") for word in line.split())
                 for line in re.findall("^domain (.*)$", outcome.stdout, re.MULTILINE)]
        return {(int(each["rank"]), int(each["card"])): each for each in found}

    @not_under_sanitizers("their library must be the first that is loaded")
    def test_cards_take_a_gpus_memory_if_the_driver_is_there_at_the_start(self):
        gpu = PROGRAMS.parent / "gpu"
        self.domains(job("cxi", gpu / "messages", "ofi_tagged_transfers", nodes=(0, 0), flags=(
            "--mca", "gpu_ipc", 0, "-x", f"LD_PRELOAD={gpu}/stand-in/libcuda.so.1")))

    def test_each_provider_conforms(self):
        for fabric in CARD_FILES:
            outcome = job(fabric, PREFIX / "bin" / "sluice_conformance", "order", "truncation",
                          "wake-up", "last-words", nodes=(0, 0),
                          flags=("--mca", "btl_ofi_max_send_size", "100k"),
                          env={"FI_MR_CACHE_MONITOR": "kdreg2"})
            self.assertTrue(self.domains(outcome))
            self.assertIn("conforms", outcome.stdout)

    def test_windows_use_what_the_card_does_itself(self):
        def run(fabric, program, *arguments):
            outcome = job(fabric, PROGRAMS.parent / "rma" / program, *arguments,
                          flags=("--mca", "osc_shared_memory", 0),
                          env={"FI_MR_CACHE_MONITOR": "kdreg2"})
            return int(self.domains(outcome)[1, 0]["accesses"]), outcome.stdout

        for fabric, has_rma, has_atomics in ("cxi", 1, 1), ("efa", 1, 0), ("opx", 0, 0):
            accesses, output = run(fabric, "counting", 8)
            self.assertEqual(accesses > 0, has_rma)
            self.assertEqual(not re.search("^0 0$", output, re.MULTILINE), has_atomics)
        self.assertGreater(run("efa", "model")[0], 0)

    @needs_userfaultfd
    def test_slingshot_keeps_its_cache_and_its_queue(self):
        domain = self.domains(job("cxi", PROGRAMS / "untouched"))[0, 0]
        self.assertEqual((domain["monitor"], domain["maps"], domain["queue"]),
                         ("userfaultfd", "0", "131072"))

    @needs_userfaultfd
    def test_omni_path_opens_and_takes_one_card(self):
        domains = self.domains(job("opx", nodes=(0, 0)))
        self.assertEqual(set(domains), {(0, 0), (1, 1)})
        self.assertNotEqual(domains[0, 0]["sent"], "0")

    @unittest.skipIf(Path("/dev/kdreg2").exists(), "this host has another monitor")
    def test_the_lack_of_a_monitor_is_explained(self):
        slow = self.domains(job("cxi", no_userfaultfd=1), "every message", "allow userfaultfd")
        self.assertNotEqual(slow[0, 0]["maps"], "0")
        self.domains(job("opx", no_userfaultfd=1), "opx needs a memory monitor", "kdreg2")

    def test_efa_reads_by_rdma_where_the_library_can(self):
        domain = self.domains(job("efa"))[0, 0]
        self.assertEqual((domain["rdma"], domain["monitor"]), ("1", "disabled"))
        self.assertNotEqual(self.domains(job("efa", version="1.17"))[0, 0]["sent"], "0")

    def test_sluice_info_names_the_cards(self):
        hosts = (*SIMULATED, "-H", "a,b")
        outcome = job("efa", PREFIX / "bin/sluice_info", "--network", nodes=(0, 0), flags=hosts)
        self.assertEqual(len(re.findall(r"^ +\d \S+ +[^ ,]+,[^ ,]+$", outcome.stdout, re.M)), 2,
                         outcome.stdout + outcome.stderr)

    def test_ranks_take_the_near_cards_in_turn(self):
        domains = self.domains(job("efa", ranks=4, nodes=(1, 0, 1, 0),
                                   flags=("--mca", "btl_ofi_rails", 1)))
        self.assertEqual(sorted(card for _, card in domains), [1, 1, 3, 3])

    def test_large_messages_are_striped_over_the_near_cards(self):
        domains = self.domains(job("efa", LARGE, 8, "striped", nodes=(0, 1, 0, 0)))
        self.assertEqual({card for _, card in domains}, {0, 2, 3})
        for domain in domains.values():
            self.assertGreater(int(domain["sent"]), 0, domains)

    def test_cards_that_cannot_be_used(self):
        self.assertEqual(set(self.domains(job("efa", nodes=(0, 0), down=0))), {(0, 1), (1, 1)})
        self.domains(job("efa", down=0), "efa on efa_0-rdm (down)", "btl_ofi_device")
        self.domains(job("efa", broken=0), "efa cannot open a domain on efa_0-rdm: Permission",
                     "btl_ofi_device")
        self.domains(job("efa", nodes=(0, 0, 0), broken=2), "fewer cards", "efa_2-rdm")

    def test_cards_that_lead_nowhere(self):
        self.domains(job("efa", deaf=0, flags=("--mca", "btl_route_timeout", 1)),
                     "ofi does not reach rank")
        domains = self.domains(job("efa", LARGE, 101, nodes=(0, 0, 0), deaf=2), "fewer cards")
        self.assertEqual(domains[0, 2]["sent"], "0")


if __name__ == "__main__":
    unittest.main()
