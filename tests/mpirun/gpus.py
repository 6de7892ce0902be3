"""--gpu-bind closest, on a machine that is described to hwloc."""

import re
import unittest

import jobs
from launching import JobTest

# The buses of the GPUs in each NUMA node. Two sockets have two nodes of two cores. As on real
# machines, the order of the buses is not that of the nodes, and some nodes have no GPU.
BUSES = [[], [0x47, 0x4e], [], [0x07, 0x0f]]
UUIDS = {bus: f"GPU-{bus:02x}a1aaf0-c92d-ce5e-6d53-1f064e6842f6" for bus in sum(BUSES, [])}


def element(kind, cpus, nodes, inside="", attributes=""):
    cpus, nodes = (hex(sum(1 << number for number in numbers)) for numbers in (cpus, nodes))
    return (f'<object type="{kind}" cpuset="{cpus}" complete_cpuset="{cpus}" nodeset="{nodes}" '
            f'complete_nodeset="{nodes}" {attributes}>{inside}</object>\n')


def device(bus, kind):
    return (f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" '
            f'pci_type="{kind} [0000:0000] a1" pci_link_speed="0.0"/>\n')


def node(number):
    cpus = [2 * number, 2 * number + 1]
    inside = element("NUMANode", cpus, [number], attributes=f'os_index="{number}"')
    for cpu in cpus:
        inside += element("Core", [cpu], [number],
                          element("PU", [cpu], [number], attributes=f'os_index="{cpu}"'))
    inside += "".join(device(bus, "0302 [10de:20b0]") for bus in BUSES[number])
    # An NVSwitch and a server's own display are no GPUs.
    inside += device(1 + number, "0680 [10de:1af1]" if number else "0300 [1a03:2000]")
    return element("Group", cpus, [number], inside)


class Gpus(JobTest):
    def setUp(self):
        super().setUp()
        sockets = "".join(element("Package", range(4 * i, 4 * i + 4), [2 * i, 2 * i + 1],
                                  node(2 * i) + node(2 * i + 1)) for i in range(2))
        (self.folder / "host.xml").write_text(
            '<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n'
            + element("Machine", range(8), range(4), sockets, 'os_index="0"') + "</topology>\n")
        self.machine = {"HWLOC_XMLFILE": str(self.folder / "host.xml")}

    def gpus_of(self, flags, allowed=None, before=(), **env):
        """Each rank's GPU, which the report must show too."""
        job = jobs.run("env", "-u", "CUDA_VISIBLE_DEVICES",
                       *[f"CUDA_VISIBLE_DEVICES={allowed}"] * (allowed is not None), *before,
                       jobs.MPIRUN, "--gpu-bind", "closest", "--report-bindings", *flags.split(),
                       "sh", "-c", "echo $PMI_RANK $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER",
                       env=self.machine | env)
        if job.returncode:
            return job.stderr
        rows = sorted(line.split() for line in job.stdout.splitlines())
        self.assertEqual(re.findall(r"rank (\d) .* and has GPU (\S+)", job.stderr),
                         [(rank, gpu) for rank, gpu, _ in rows])
        self.assertEqual({row[2] for row in rows}, {"PCI_BUS_ID"})
        return " ".join(row[1] for row in rows)

    def test_each_rank_gets_the_nearest_and_ties_rotate(self):
        self.assertEqual(self.gpus_of("-n 8 --bind-to core"), "2 3 2 3 0 1 0 1")
        self.assertEqual(self.gpus_of("-n 4 --map-by numa"), "3 2 1 0")
        self.assertEqual(self.gpus_of("-n 5 --bind-to none"), "0 1 2 3 0")
        self.assertEqual(len(set(self.gpus_of("-n 2").split())), 2)

    def test_only_what_the_scheduler_allows(self):
        self.assertEqual(self.gpus_of("-n 4 --map-by numa", "1,2"), "2 2 1 1")
        self.assertEqual(self.gpus_of("-n 3 --map-by numa", "0,-1,2"), "0 0 0")
        self.assertEqual(self.gpus_of("-n 3", "MIG-a,MIG-b"), "MIG-a MIG-b MIG-a")

    def test_no_gpu_is_refused(self):
        self.assertRegex(self.gpus_of("-n 2", ""), "rank 0 has no GPU .*VISIBLE_DEVICES allows")
        self.machine = {"HWLOC_SYNTHETIC": "core:2 pu:1"}
        self.assertRegex(self.gpus_of("-n 2"), "no NVIDIA GPU .* leave out --gpu-bind")

    def test_numbers_count_only_the_gpus_that_may_be_opened(self):
        """The driver's files are made up. They hide bus 07, so bus 47, beside CPU 0, becomes 1."""
        script = "mount -t tmpfs none /proc/driver; d=/proc/driver/nvidia/gpus\n"
        for minor, (bus, uuid) in enumerate(UUIDS.items()):
            script += (f"mkdir -p $d/0000:{bus:02x}:00.0; printf 'Model: \\t\\t A100\\n"
                       f"GPU UUID: \\t {uuid}\\nDevice Minor: \\t {minor}\\n' "
                       f">$d/0000:{bus:02x}:00.0/information\n")
        script += f"""cd {self.folder}; mkdir -p dev; mount -t tmpfs none dev; cd dev
                      touch null nvidiactl nvidia0 nvidia1 nvidia3; mount --bind /dev/null null
                      mount --rbind . /dev; cd /; exec "$@" """
        inside = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", script, "sh"]
        if jobs.run(*inside, "taskset", "-c", 0, "true").returncode:
            self.skipTest("needs CPU 0, and the right to make namespaces")
        inside += ["taskset", "-c", 0]
        self.assertEqual(self.gpus_of("-n 3", None, inside, HWLOC_THISSYSTEM="1"), "1 2 1")
        self.assertEqual(self.gpus_of("-n 2", "GPU-0f,GPU-4e", inside, HWLOC_THISSYSTEM="1"),
                         "GPU-4e GPU-4e")


unittest.main()
