"""The GPU tests on the stand-in driver, on each path that a message can take."""

import unittest

import jobs

STAND_IN = ["-x", f"LD_LIBRARY_PATH={jobs.PROGRAMS}/stand-in"]
VERBS = jobs.PROGRAMS.parent / "verbs" / "with-stand-in"


class OnStandIn(unittest.TestCase):
    def passes(self, ranks, program, *arguments, flags=""):
        outcome = jobs.mpirun(*STAND_IN, *flags.split(), "-n", ranks, jobs.PROGRAMS / program,
                              *arguments)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stderr

    def test_messages_on_one_host(self):
        self.assertEqual(self.passes(2, "messages", "gpu_direct_transfers"), "")

    def test_messages_to_self(self):
        self.passes(1, "messages", "gpu_direct_transfers")

    def test_devices_that_cannot_reach_each_other_say_so_once(self):
        said = self.passes(2, "messages", flags="-x STAND_IN_CUDA_NO_PEERS=1")
        self.assertEqual(said.count("CUDA_ERROR_PEER_ACCESS_UNSUPPORTED"), 1)

    def test_messages_on_the_network(self):
        self.passes(2, "messages",
                    flags="--mca btl self,tcp --mca btl_tcp_if_include lo --mca gpu_ipc 0")

    @unittest.skipUnless(VERBS.exists(), "needs the verbs transport")
    def test_messages_that_the_card_takes_from_the_device(self):
        for program, arguments in (("messages", ["verbs_rdma_transfers"]), ("lifetimes", [])):
            outcome = jobs.run(
                VERBS, jobs.MPIRUN, "-n", 2, "--mca", "btl", "self,verbs", "--mca", "gpu_ipc", 0,
                jobs.PROGRAMS / program, *arguments,
                env={"LD_LIBRARY_PATH": f"{jobs.PROGRAMS}/stand-in", "STAND_IN_VERBS_CARDS": "2"})
            self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))

    def test_lifetimes(self):
        self.assertEqual(self.passes(2, "lifetimes"), "")

    def test_reductions(self):
        self.passes(1, "reductions")

    def test_bad_input(self):
        self.passes(2, "bad_input")

    def test_a_drivers_error_is_named(self):
        outcome = jobs.mpirun(*STAND_IN, "-n", 2, jobs.PROGRAMS / "bad_input", "past the end")
        self.assertNotEqual(outcome.returncode, 0)
        self.assertRegex(outcome.stderr, "cuMemcpyAsync failed with CUDA_ERROR_INVALID_VALUE")

    def test_every_family(self):
        self.passes(3, "everywhere", "expect direct copies")

    def test_a_driver_that_is_loaded_after_the_collectives_have_their_shared_memory(self):
        self.passes(3, "everywhere", "expect direct copies", flags="--mca coll_sm_after 0")


unittest.main()
