"""The ofi transport on libfabric's software providers, over loopback."""

import ctypes.util
import sys
import tempfile
import unittest
from glob import glob
from pathlib import Path

from jobs import PREFIX, PROGRAMS, mpirun, run

CONFORMANCE = PREFIX / "bin" / "sluice_conformance"
UNTOUCHED = PROGRAMS / "untouched"
LATE_RECEIVER = PROGRAMS.parent / "verbs" / "late_receiver"
LINK_FAILURE = PROGRAMS.parent / "verbs" / "link_failure"
TRAFFIC = PROGRAMS.parent / "verbs" / "traffic"
SSH = Path(__file__).resolve().parent.parent / "simulated-ssh"
# libfabric keeps a little memory to the end of the process.
KEEPS_MEMORY = {"ASAN_OPTIONS": "detect_leaks=0"}
HAS_CARD = glob("/sys/class/infiniband/*") or glob("/sys/class/cxi/*")


def job(ranks, program, *arguments, **parameters):
    flags = [word for pair in parameters.items() for word in ("--mca", *pair)]
    return mpirun("-n", ranks, *flags, program, *arguments, env=KEEPS_MEMORY)


def on_provider(ranks, program, provider, *arguments, **parameters):
    return job(ranks, program, *arguments, btl="self,ofi", mtl_ofi_provider_include=provider,
               **parameters)


class Providers(unittest.TestCase):
    def assert_prints(self, outcome, words):
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertIn(words, outcome.stdout)

    def test_conformance(self):
        self.assert_prints(on_provider(3, CONFORMANCE, "tcp"), "conforms")

    def test_conformance_with_registration_and_pieces(self):
        outcome = on_provider(2, CONFORMANCE, "tcp", btl_ofi_register=1,
                              btl_ofi_max_send_size="100k")
        self.assert_prints(outcome, "conforms")

    def test_a_finalizing_rank_waits_for_a_receiver_that_computes(self):
        # Over UDP the provider itself resends, so what a closed endpoint had left is lost.
        self.assert_prints(on_provider(2, LATE_RECEIVER, "udp", 60, 1800, 3), "received")

    def test_a_finalizing_rank_gives_up_a_silent_rank_of_another_job(self):
        with tempfile.TemporaryDirectory() as folder:
            outcome = on_provider(1, PROGRAMS / "silent_job", "tcp", Path(folder, "left"),
                                  btl_ofi_goodbye_timeout=1)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        self.assertIn("raise btl_ofi_goodbye_timeout", outcome.stderr)

    def test_threads_on_several_channels(self):
        def buffers(channels):
            outcome = on_provider(2, TRAFFIC, "tcp", "channels", mpi_channels=channels,
                                  btl_ofi_register=1)
            self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))
            return int(dict(map(str.split, outcome.stdout.splitlines()))["ofi_buffers"])

        self.assertGreater(buffers(4), buffers(1))

    def test_a_failed_link_leaves_the_others_working(self):
        self.assert_prints(run(LINK_FAILURE, "ofi", env=KEEPS_MEMORY), "passed")

    def test_a_rank_sleeps_though_the_descriptor_stays_readable(self):
        outcome = on_provider(2, CONFORMANCE, "net", "wake-up", "full-link")
        if "no libfabric provider fits" in outcome.stderr:
            self.skipTest("this libfabric has no net provider")
        self.assert_prints(outcome, "conforms")

    def test_open_mpis_flags_select_it_and_the_process_is_left_alone(self):
        outcome = job(2, UNTOUCHED, pml="cm", mtl="ofi", mtl_ofi_provider_include="nonesuch, tcp",
                      btl_base_verbose=1)
        self.assert_prints(outcome, "loaded")
        self.assertIn("reaches rank 1 by ofi", outcome.stderr)

    def test_handlers_of_the_shm_provider_are_removed(self):
        self.assert_prints(on_provider(2, UNTOUCHED, "shm"), "loaded")

    def test_provider_for_one_host_is_refused_across_two(self):
        outcome = mpirun("--mca", "plm_rsh_agent", SSH, "-H", "a,b", "--mca", "btl", "self,ofi",
                         "--mca", "mtl_ofi_provider_include", "shm", UNTOUCHED)
        self.assertNotEqual(outcome.returncode, 0)
        self.assertIn("no libfabric provider fits", outcome.stderr)

    @unittest.skipIf(HAS_CARD, "this host has a fabric")
    def test_not_loaded_unasked(self):
        outcome = job(2, UNTOUCHED, btl="^sm", btl_base_verbose=1)
        self.assert_prints(outcome, "absent")
        self.assertIn("reaches rank 1 by tcp", outcome.stderr)

    def test_unknown_provider_is_refused_with_the_choices(self):
        outcome = on_provider(2, UNTOUCHED, "nonesuch")
        self.assertNotEqual(outcome.returncode, 0)
        self.assertRegex(outcome.stderr, "no libfabric provider fits; it offers.* tcp")

    def test_next_transport_takes_over_with_one_message(self):
        outcome = job(2, UNTOUCHED, btl="self,ofi,tcp", btl_ofi_device="nonesuch0")
        self.assert_prints(outcome, "loaded")
        self.assertEqual(outcome.stderr.count("the ofi transport cannot be used"), 1)


if __name__ == "__main__":
    if not ctypes.util.find_library("fabric"):
        print("skipped: libfabric is not installed")
        sys.exit(77)
    unittest.main()
