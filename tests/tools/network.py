"""sluice_info --network on three hosts, which are namespaces with a wire between each two."""

import re
import unittest

import jobs
from launching import SIMULATED_SSH, JobTest

SURVEY = [jobs.PREFIX / "bin" / "sluice_info", "--network"]
UNSHARE = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
NETWORK = """
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs tmpfs /run
for n in 0 1 2; do ip netns add h$n; ip -n h$n link set lo up; done
end() { ip -n h$1 addr add 10.$3.0.1$1/24 dev to$2; ip -n h$1 link set to$2 up; }
is_up() { until ip -n h$1 link show to$2 | grep -q 'state UP'; do sleep 0.02; done; }
wire() {
    ip -n h$1 link add to$2 type veth peer name to$1 netns h$2
    end $1 $2 $3; end $2 $1 $3; is_up $1 $2; is_up $2 $1
}
lose() { ip -n h$1 neigh replace 10.$3.0.1$2 lladdr 02:00:00:00:00:01 dev to$2; }
wire 0 1 1; wire 0 2 2; wire 1 2 3
"""
ENTER = """exec ip netns exec $SIMULATED_HOST unshare --uts sh -c \
           'hostname $SIMULATED_HOST; exec "$@"' sh "$@" """


def inside(script, *command):
    return jobs.run(*UNSHARE, "sh", "-ec", f'{NETWORK}{script}\nexec "$@"', "sh", *command)


def links_in(job):
    """By the names of the two hosts: the transport, the bandwidth and the fault."""
    rows = re.findall(r"^ +\d+ (\S+) +\d+ (\S+) +(\S+) +\S+ +(\S+) *(.*)$", job.stdout, re.M)
    return {f"{row[0]} {row[1]}": row[2:] for row in rows}


class Survey(JobTest):
    def survey(self, script, *flags):
        if inside(script, "true").returncode:
            self.skipTest("needs network namespaces, veth and tc")
        return inside(script, jobs.MPIRUN, "--mca", "plm_rsh_agent", SIMULATED_SSH, "--mca", "btl",
                      "self,tcp", "-H", "h0,h1,h2", *flags, "sh", "-c", ENTER, "sh", *SURVEY)

    def test_cards_and_a_link_that_is_slow_one_way(self):
        job = self.survey("tc -n h1 qdisc add dev to2 root tbf rate 25mbit burst 32k latency 1s")
        self.assertEqual((job.returncode, job.stderr), (0, ""))
        self.assertEqual([(host, sorted(cards.split(","))) for host, cards
                          in re.findall(r"^ +\d (h\d) +(to\S+)$", job.stdout, re.M)],
                         [("h0", ["to1", "to2"]), ("h1", ["to0", "to2"]), ("h2", ["to0", "to1"])])
        links = links_in(job)
        self.assertEqual([link[0] for link in links.values()], ["tcp"] * 6)
        self.assertLessEqual(float(links["h1 h2"][1]), 0.03)
        self.assertEqual(links["h1 h2"][2], "SLOW: low bandwidth")
        self.assertRegex(job.stdout, "6 links: . slow, 0 dead")

    def test_a_dead_link_is_named_by_both_ends(self):
        job = self.survey("lose 1 2 3; lose 2 1 3", "--mca", "btl_tcp_timeout", 3)
        self.assertEqual(job.returncode, 1)
        self.assertEqual({ends for ends, link in links_in(job).items() if link[2] == "DEAD"},
                         {"h1 h2", "h2 h1"}, job.stdout + job.stderr)

    def test_a_host_that_does_not_reach_rank_0_names_itself(self):
        job = self.survey("ip -n h0 link delete to2", "--mca", "btl_tcp_timeout", 2)
        self.assertEqual(job.returncode, 1)
        self.assertRegex(job.stdout, r"2 \? +DEAD: it does not reach rank 0")
        self.assertRegex(job.stderr, "h2.*its link to rank 0 is dead")

    def test_one_host_is_told_how_to_run_it(self):
        job = self.mpirun("-n", 2, *SURVEY)
        self.assertEqual((job.returncode, job.stderr.count("needs ranks on several hosts")), (2, 1))


unittest.main()
