"""The TCP transport on made-up networks. Each job runs in namespaces of its own, where even ranks
are on host h0 and odd ones on h1. The launcher stays outside, so what happens is the transport's
doing.
"""

import re
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jobs import MPIRUN, PREFIX, PROGRAMS, run

UNSHARE = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
SSH = Path(__file__).resolve().parent.parent / "simulated-ssh"
RELAY = Path(__file__).resolve().with_name("relay.py")
PRELUDE = """
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs tmpfs /run
ip link set lo up
for host in h0 h1; do ip netns add $host; ip -n $host link set lo up; done
address() { ip -n $1 addr add $3 dev $2 $(case $3 in *:*) echo nodad; esac); }
is_up() { until ip -n $1 link show $2 | grep -q 'state UP'; do sleep 0.02; done; }
wire() {
    ip -n h0 link add $1 type veth peer name $1 netns h1
    address h0 $1 $2; address h1 $1 $3
    ip -n h0 link set $1 up; ip -n h1 link set $1 up; is_up h0 $1; is_up h1 $1
}
relayed_end() {
    ip link add $2-$1 type veth peer name $2 netns $1; address $1 $2 $3
    ip link set $2-$1 up; ip -n $1 link set $2 up; is_up $1 $2
}
relayed_wire() { relayed_end h0 $1 $2; relayed_end h1 $1 $3; }
stub() {
    ip -n $1 link add $2 type veth peer name far-$2; address $1 $2 $3
    ip -n $1 link set far-$2 up; ip -n $1 link set $2 up; is_up $1 $2
}
"""
FIRST = "wire eth0 198.51.100.1/24 198.51.100.2/24\n"
SECOND = "wire eth1 203.0.113.1/24 203.0.113.2/24\n"
PRIVATE = "wire eth0 10.7.0.1/24 10.7.0.2/24\n"
# Private addresses, but each host reaches the other's subnet through a gateway.
ROUTED = "wire eth0 10.7.0.1/24 10.8.0.1/24; ip -n h0 route add default dev eth0\n" \
         "ip -n h1 route add default dev eth0\n"
# Packets for h1 go to a station that does not exist, and nothing reports it.
BLACK_HOLE = "ip -n h0 neigh replace 198.51.100.2 lladdr 02:00:00:00:00:01 dev eth0"
# With one direction left, the end that gives up first would reset the other's connection.
CUT = BLACK_HOLE + "; ip -n h1 neigh replace 198.51.100.1 lladdr 02:00:00:00:00:01 dev eth0"
DEAD = "".join(f"stub h{n} dead{i} 10.{i}.0.{n + 1}/24\n" for n in (0, 1) for i in range(3))
BRIDGES = "stub h0 docker0 172.17.0.1/16\nstub h1 docker0 172.17.0.1/16\n"
ENTER = 'PATH=$PATH:/usr/sbin:/sbin exec ip netns exec "h$((OMPI_COMM_WORLD_RANK % 2))" "$@"'
# A made-up /sys with two NUMA nodes, of which the first has every CPU.
SYSFS = """
export SYSFS_PATH=/run/sys
nodes=/run/sys/devices/system/node; mkdir -p $nodes/node0 $nodes/node1; echo 0-1 >$nodes/online
echo 0-4095 >$nodes/node0/cpulist
echo 10 21 >$nodes/node0/distance; echo 21 10 >$nodes/node1/distance
card() {
    mkdir -p /run/sys/class/net/$1/device
    echo $2 >/run/sys/class/net/$1/speed; echo $3 >/run/sys/class/net/$1/device/numa_node
}
"""
CHANNELS = ("--mca", "mpi_channels", 3)


def flags_for(parameters):
    return [word for name, value in parameters.items()
            for word in ("--mca", f"btl_tcp_{name}", value)]


def inside(network, *command):
    return run(*UNSHARE, "sh", "-ec", f'{PRELUDE}{network}\nexec "$@"', "sh", *command)


def across(*command, hosts="h0,h1", flags=(), **parameters):
    return (MPIRUN, "--mca", "plm_rsh_agent", SSH, "-H", hosts, *flags, *flags_for(parameters),
            "sh", "-c", ENTER, "sh", *command)


def two_hosts(network, *arguments, **parameters):
    return inside(network, *across(PROGRAMS / "talk", *arguments, **parameters))


AWAIT_RAILS = "export TEST_AWAITS_RAILS=1\n"


def striped(setup, *arguments, **parameters):
    return inside(FIRST + SECOND + SYSFS + setup,
                  *across(PROGRAMS / "stripes", *arguments, **parameters))


def relayed(wires, *command, delay, jitter=0, loss=0):
    return inside(wires.replace("wire", "relayed_wire"), sys.executable, RELAY, delay, jitter, loss,
                  *across(*command))


def one_host(network, *arguments, flags=(), **parameters):
    return inside(network, MPIRUN, "-n", 2, "--mca", "btl", "self,tcp", *flags,
                  *flags_for(parameters), PROGRAMS / "talk", *arguments)


needs_packet_sockets = unittest.skipUnless(Path("/proc/net/packet").exists(),
                                           "this kernel has no packet sockets")


class Networks(unittest.TestCase):
    def sockets(self, job, kind):
        self.assertEqual(job.returncode, 0, job.stderr)
        return sorted(re.findall(rf"^\d {kind} (\S+) (\d+)$", job.stdout, re.MULTILINE))

    def assert_peers(self, job, *addresses):
        self.assertEqual({host for host, _ in self.sockets(job, "peer")}, set(addresses))

    def assert_fails(self, job, *phrases):
        self.assertNotEqual(job.returncode, 0)
        for phrase in phrases:
            self.assertRegex(job.stderr, phrase)

    def test_one_host_stays_on_loopback(self):
        other = "ip link add eth0 type veth; ip addr add 198.51.100.1/24 dev eth0\n" \
                "ip link set veth0 up; ip link set eth0 up"
        for network in ("", other):
            job = one_host(network)
            self.assertEqual([host for host, _ in self.sockets(job, "listens")], ["127.0.0.1"] * 2)

    def test_port_range(self):
        job = one_host("", port_min_v4=4000, port_range_v4=2)
        self.assertEqual([port for _, port in self.sockets(job, "listens")], ["4000", "4001"])
        self.assert_fails(one_host("", port_min_v4=4000, port_range_v4=1), "from 4000 to 4000")

    def test_each_channel_has_its_own_sockets(self):
        job = two_hosts(FIRST, "channels", 6, flags=CHANNELS)
        self.assertEqual(len(self.sockets(job, "listens")), 6)
        self.assertEqual(len(set(self.sockets(job, "peer"))), 6)

    def test_channels_share_a_port_range(self):
        job = one_host("", "channels", 6, flags=CHANNELS, port_min_v4=4000, port_range_v4=6)
        self.assertEqual([int(port) for _, port in self.sockets(job, "listens")],
                         list(range(4000, 4006)))

    def test_a_cut_link_need_not_end_the_job(self):
        job = inside(FIRST, *across(PROGRAMS / "cut_link", CUT, hosts="h0,h1,h2", timeout=2,
                                    flags=("--mca", "btl_abort_on_failure", 0)))
        self.assertEqual(job.returncode, 0, job.stderr)

    def test_windows_and_files_report_a_lost_peer(self):
        job = inside(FIRST, *across(PROGRAMS / "cut_windows", CUT, hosts="h0,h1,h2", timeout=2,
                                    flags=("--mca", "btl_abort_on_failure", 0)))
        self.assertEqual(job.returncode, 0, job.stderr)

    def test_which_links_are_encrypted(self):
        for job, links in ((one_host(""), 0), (one_host("", encrypt="always"), 1),
                           (two_hosts(PRIVATE), 0), (two_hosts(ROUTED), 1), (two_hosts(FIRST), 1),
                           (two_hosts(FIRST, encrypt="never"), 0)):
            self.assertEqual(job.stdout.count(f"encrypted {links} links"), 2, job)

    def test_ends_that_disagree_on_encryption(self):
        def start(network, *choices):
            choose = 'shift $OMPI_COMM_WORLD_RANK; SLUICE_btl_tcp_encrypt=$1 exec "$0"'
            return inside(network, *across("sh", "-c", choose, PROGRAMS / "talk", *choices))

        cases = [(PRIVATE, "always", "never"), (FIRST, "never", "auto"),
                 (PRIVATE, "auto", "always"), (PRIVATE, "auto", "never")]
        with ThreadPoolExecutor(len(cases)) as pool:
            strict, public, stricter, laxer = pool.map(lambda case: start(*case), cases)
        self.assert_fails(strict, "disagree on encryption", "always", "never", "btl_tcp_encrypt")
        self.assert_fails(public, "disagree on encryption", "auto, which", "never")
        self.assertEqual(stricter.stdout.count("encrypted 1 links"), 2, stricter)
        self.assertEqual(laxer.stdout.count("encrypted 0 links"), 2, laxer)

    def loads(self, job):
        """For each rank, the bytes that it received on each network that it used."""
        self.assertEqual((job.returncode, job.stderr), (0, ""))
        loads = {}
        for rank, net, size in re.findall(r"^(\d) from (\d+)\S+ (\d+)$", job.stdout, re.MULTILINE):
            loads.setdefault(int(rank), {})["eth0" if net == "198" else "eth1"] = int(size)
        return loads

    def test_large_messages_are_striped_over_equal_cards(self):
        for encrypt in ("auto", "never"):
            loads = self.loads(striped(AWAIT_RAILS + "card eth0 25000 0; card eth1 25000 0",
                                       encrypt=encrypt))
            for rank in (0, 1):
                self.assertGreater(min(loads[rank]["eth0"], loads[rank]["eth1"]), 1 << 20, loads)

    def test_the_fastest_and_then_the_nearest_card_is_taken(self):
        for cards in ("card eth0 1000 0; card eth1 25000 1", "card eth0 1000 1; card eth1 1000 0"):
            self.assertEqual(set(self.loads(striped(cards))[1]), {"eth1"})

    def test_ranks_take_equal_cards_in_turn(self):
        loads = self.loads(striped("", hosts="h0:2,h1:2", flags=("--map-by", "node"), rails=1))
        self.assertEqual([set(loads[rank]) for rank in (1, 3)], [{"eth0"}, {"eth1"}])

    def test_a_rail_that_never_opens_is_done_without_and_one_that_is_cut_is_a_failure(self):
        cut = CUT.replace("198.51.100", "203.0.113").replace("eth0", "eth1")
        with ThreadPoolExecutor(2) as pool:
            dead = pool.submit(striped, cut, "true", timeout=3600)
            broken = pool.submit(striped, AWAIT_RAILS, cut, timeout=2)
        self.assertEqual(set(self.loads(dead.result())[1]), {"eth0"})
        self.assert_fails(broken.result(), r"203\.0\.113\.[12] (broke|for 2 seconds)")

    def test_bad_interface_lists(self):
        self.assert_fails(one_host("", if_include="eth9"), '"eth9".* choose among lo 127.0.0.1')
        self.assert_fails(one_host("", if_exclude="10.0.0.0/40"), "10.0.0.0/40.* neither")

    def test_decoys_are_passed_over(self):
        job = two_hosts(BRIDGES + DEAD + FIRST, timeout=3600)
        self.assert_peers(job, "198.51.100.1", "198.51.100.2")

    def test_black_hole_is_passed_over(self):
        job = two_hosts(FIRST + SECOND + BLACK_HOLE, timeout=3600)
        self.assert_peers(job, "203.0.113.1", "203.0.113.2")

    def test_libfabric_on_a_dead_network_gives_way_to_tcp(self):
        flags = ("--mca", "btl", "self,ofi,tcp", "--mca", "mtl_ofi_provider_include", "tcp",
                 "--mca", "btl_ofi_device", "eth0", "--mca", "btl_route_timeout", 1,
                 "--mca", "mpi_channels", 2, "-x", "ASAN_OPTIONS=detect_leaks=0")
        job = two_hosts(FIRST + SECOND + CUT, "channels", 2, flags=flags)
        if "without the ofi transport" in job.stderr or "install libfabric" in job.stderr:
            self.skipTest("there is no libfabric")
        self.assert_peers(job, "203.0.113.1", "203.0.113.2")
        self.assertEqual(job.stderr.count("ofi does not reach rank"), 1, job.stderr)

    @unittest.skipUnless(Path("/proc/net/if_inet6").exists(), "this kernel has no IPv6")
    def test_ipv6(self):
        job = two_hosts(BRIDGES + "wire eth0 2001:db8::1/64 2001:db8::2/64")
        self.assert_peers(job, "2001:db8::1", "2001:db8::2")

    def test_lists_choose_the_network(self):
        for choice in ({"if_include": "eth1"}, {"if_include": "203.0.113.0/24"},
                       {"if_exclude": "lo,eth0"}, {"if_exclude": "198.51.0.0/16"}):
            self.assert_peers(two_hosts(FIRST + SECOND, **choice), "203.0.113.1", "203.0.113.2")

    @needs_packet_sockets
    def test_slow_networks(self):
        """No answer comes before the next address is tried, so both ranks call on both networks."""
        job = relayed(FIRST + SECOND, PROGRAMS / "talk", delay=0.06)
        peers = {host for host, _ in self.sockets(job, "peer")}
        self.assertTrue(any({f"{net}.1", f"{net}.2"} <= peers
                            for net in ("198.51.100", "203.0.113")), job.stdout)

    @needs_packet_sockets
    def test_lost_and_reordered_packets(self):
        job = relayed(FIRST, PREFIX / "bin" / "sluice_conformance", "order", "truncation",
                      "last-words", delay=0.001, jitter=0.001, loss=50)
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertIn("the transport conforms", job.stdout)
        self.assertRegex(job.stdout, r"relay: [1-9]\d* lost, [1-9]\d* overtaken")

    def test_faults_and_what_is_not_one(self):
        """These take seconds of waiting each, so they wait together."""
        cases = [(BRIDGES + "stub h0 eth0 10.1.0.1/24; stub h1 eth0 10.2.0.1/24",),
                 (FIRST + BLACK_HOLE,),
                 (FIRST, "idle", CUT), (FIRST, "busy", CUT), (FIRST, "slow", 4)]
        with ThreadPoolExecutor(len(cases)) as pool:
            apart, unanswered, idle, busy, slow = pool.map(
                lambda case: two_hosts(*case, timeout=2), cases)
        self.assert_fails(apart, r"10\.[12]\.0\.1 \(Network is unreachable\)", "rank 0", "rank 1",
                          r"172\.17\.0\.1 \(leads back to this host\)")
        self.assert_fails(unanswered, r"198\.51\.100\.[12] \(no answer within btl_tcp_timeout\)")
        for job in (idle, busy):
            self.assert_fails(job, r"198\.51\.100\.[12] (broke|for 2 seconds)")
        self.assert_peers(slow, "198.51.100.1", "198.51.100.2")

    def test_no_time_out_hurts_a_live_peer(self):
        """Each waits for twice the time-out, so they wait together."""
        # The sender's kernel takes all the messages, and the receiver's only a few.
        tight = "(cd /proc/sys/net/ipv4; echo 4096 131072 131072 >tcp_rmem; " \
                "echo 4096 4194304 4194304 >tcp_wmem)"
        cases = [(tight, 1, "absent"), (tight, 1, "cut", "ip link set lo down"),
                 ("echo 1 >/proc/sys/net/core/somaxconn", 6, "crowded"), ("", 2, "stopped")]

        def start(network, ranks, *arguments):
            return inside(network, MPIRUN, "-n", ranks, "--mca", "btl", "self,tcp",
                          *flags_for({"timeout": 2}), PROGRAMS / "slow_peer", *arguments)

        with ThreadPoolExecutor(len(cases)) as pool:
            jobs = {case[2]: pool.submit(start, *case) for case in cases}
        for mode, job in jobs.items():
            with self.subTest(mode):
                self.assertEqual(job.result().returncode, 42 if mode == "cut" else 0,
                                 job.result().stderr)


if __name__ == "__main__":
    trial = run("sh", "-c", 'exec "$@"', "sh", *UNSHARE, "sh", "-ec", PRELUDE + FIRST)
    if trial.returncode:
        print("skipped: network namespaces cannot be made here:", trial.stderr.strip())
        sys.exit(77)
    unittest.main()
