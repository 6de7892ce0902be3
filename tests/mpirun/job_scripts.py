"""Command lines of the kinds that computing centres' guides and their users' job scripts have.

Each has the host and the CPUs of every rank, on hosts of the shape machines.SMALL. The comments say
what Open MPI 4.1 and 5.0, MPICH 5.0 or Intel MPI 2021.17 did with the line on the same hosts.
A line whose comment names a centre is from its guide, with the counts and hosts fitted to these.
"""

import unittest

from machines import SMALL, MachineTest

FILES = {
    "nodes": "a\na\na\na\nb\nb\nb\nb\n",
    "whole": "a slots=16\nb slots=16\n",
    "bare": "a\nb\n",
    "ranks": "rank 0=a slot=0:0-1\nrank 1=b slot=1:2\nrank 2=a slot=1:*\nrank 3=b slot=4,6\n",
    "single": "a slots=1\nb slots=1\n",
    "pairs": "a\na\nb\nb\n",
    "cores": "a\n" * 16 + "b\n" * 16,
    "reversed": "b\na\n",
    "four": "a slots=4\nb slots=4\nc slots=4\nd slots=4\n",
    "spans": "rank 0=d slot=1:0,1\nrank 1=c slot=0:*\nrank 2=b slot=1:1-2\n"
             "rank 3=a slot=0:1,1:0-2\nrank 4=c slot=0:*,1:*\n",
}

# The launchers that are named gave just these places.
SAME = [
    # Open MPI 5
    ("--hostfile nodes --bind-to core",
     "a:0-1 a:2-3 a:4-5 a:6-7 b:0-1 b:2-3 b:4-5 b:6-7"),
    # Open MPI 4 and 5
    ("--hostfile nodes --map-by slot:PE=2 --bind-to core",
     "a:0-3 a:4-7 a:8-11 a:12-15 b:0-3 b:4-7 b:8-11 b:12-15"),
    # Open MPI 4 and 5
    ("--hostfile whole --map-by ppr:2:socket:pe=2 --bind-to core",
     "a:0-3 a:4-7 a:16-19 a:20-23 b:0-3 b:4-7 b:16-19 b:20-23"),
    # Open MPI 4 and 5
    ("--hostfile nodes -n 4 --bind-to none",
     "a:- a:- a:- a:-"),
    # Open MPI 4
    ("--hostfile whole -n 8 -N 4",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # Open MPI 4
    ("--hostfile whole --npernode 4",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # Open MPI 4
    ("--hostfile whole -np 8 --map-by ppr:4:node --mca pml ob1 --mca btl self,tcp",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # Open MPI 4
    ("--hostfile nodes -n 4",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # Open MPI 4 and 5
    ("--hostfile whole -np 4 --map-by node:PE=4",
     "a:0-7 b:0-7 a:8-15 b:8-15"),
    # Open MPI 4
    ("--hostfile whole -np 8 --map-by node:PE=2 --rank-by core",
     "a:0-3 a:4-7 a:8-11 a:12-15 b:0-3 b:4-7 b:8-11 b:12-15"),
    # Open MPI 4
    ("--hostfile nodes --bind-to core --map-by socket:PE=4",
     "a:0-7 a:16-23 a:8-15 a:24-31 b:0-7 b:16-23 b:8-15 b:24-31"),
    # Open MPI 4
    ("--host a:4,b:4 -np 8 --bind-to core --rank-by core --map-by socket:PE=2",
     "a:0-3 a:4-7 a:16-19 a:20-23 b:0-3 b:4-7 b:16-19 b:20-23"),
    # Open MPI 4 and 5
    ("--hostfile whole --map-by ppr:1:l3cache:PE=2 --bind-to core -np 4",
     "a:0-3 a:4-7 a:8-11 a:12-15"),
    # Open MPI 5
    ("--hostfile whole --map-by ppr:1:numa --bind-to numa",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # Open MPI 5
    ("--hostfile whole --map-by ppr:1:package",
     "a:0-15 a:16-31 b:0-15 b:16-31"),
    # Open MPI 4 and 5
    ("--hostfile whole --map-by ppr:1:socket:pe=6 --bind-to core",
     "a:0-11 a:16-27 b:0-11 b:16-27"),
    # Open MPI 4 and 5
    ("--hostfile whole --map-by ppr:2:node:PE=8 --bind-to core",
     "a:0-15 a:16-31 b:0-15 b:16-31"),
    # Open MPI 4 and 5
    ("--hostfile whole -np 4 --npernode 2 --cpus-per-proc 4",
     "a:0-7 a:8-15 b:0-7 b:8-15"),
    # Open MPI 4 and 5
    ("--host a:4,b:2 --map-by core",
     "a:0-1 a:2-3 a:4-5 a:6-7 b:0-1 b:2-3"),
    # Open MPI 4
    ("--host a:4,b:2 --map-by socket",
     "a:0-15 a:16-31 a:0-15 a:16-31 b:0-15 b:16-31"),
    # Open MPI 4
    ("--host a:16 -n 6 --bind-to hwthread --map-by socket",
     "a:0 a:16 a:1 a:17 a:2 a:18"),
    # Open MPI 4
    ("--host a:16 -n 6 --bind-to hwthread --map-by core",
     "a:0 a:2 a:4 a:6 a:8 a:10"),
    # Open MPI 4 and 5
    ("--hostfile whole --rankfile ranks",
     "a:0-3 b:20-21 a:16-31 b:8-9,12-13"),
    # Open MPI 4 and 5
    ("--hostfile nodes -np 8 --bind-to none --map-by slot -x PATH --mca pml ob1 --mca btl ^openib",
     "a:- a:- a:- a:- b:- b:- b:- b:-"),
    # Open MPI 4 and 5
    ("--hostfile nodes -np 4 --bind-to socket",
     "a:0-15 a:0-15 a:16-31 a:16-31"),
    # Open MPI 4 and 5
    ("--hostfile whole --npersocket 1 --bind-to socket",
     "a:0-15 a:16-31 b:0-15 b:16-31"),
    # MPICH
    ("-hosts a,b -n 4 -ppn 2 -bind-to hwthread -map-by socket",
     "a:0 a:16 b:0 b:16"),
    # MPICH
    ("-hosts a,b -n 8 -ppn 4 -bind-to hwthread -map-by numa",
     "a:0 a:8 a:16 a:24 b:0 b:8 b:16 b:24"),
    # MPICH
    ("-f nodes -n 6 -bind-to core",
     "a:0-1 a:2-3 a:4-5 a:6-7 b:0-1 b:2-3"),
    # MPICH
    ("-f bare -n 4 -ppn 2 -bind-to numa",
     "a:0-7 a:8-15 b:0-7 b:8-15"),
    # Intel MPI
    ("I_MPI_PIN_DOMAIN=socket -hosts a:4 -n 4",
     "a:0-15 a:16-31 a:0-15 a:16-31"),
    # Intel MPI
    ("I_MPI_PIN_DOMAIN=numa -hosts a:2 -n 2",
     "a:0-7 a:16-23"),
    # Intel MPI
    ("I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=4 -hosts a:4 -n 4",
     "a:0-3 a:8-11 a:16-19 a:24-27"),
    # Intel MPI
    ("I_MPI_PIN_PROCESSOR_LIST=0,2 -hosts a:4 -n 2",
     "a:0 a:2"),
    # Intel MPI
    ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=16-31 -hosts a:4 -n 4",
     "a:0-3 a:4-7 a:8-11 a:12-15"),
    # Sheffield; Open MPI 4
    ("--hostfile whole -bynode -np 4 -cpus-per-proc 8",
     "a:0-15 b:0-15 a:16-31 b:16-31"),
    # Sheffield; Open MPI 4 and 5
    ("--hostfile whole -np 4 --map-by node:pe=1",
     "a:0-1 b:0-1 a:2-3 b:2-3"),
    # VSC; Open MPI 4
    ("OMP_NUM_THREADS=4 --host a:16 --np 4 --map-by socket:PE=4 --bind-to core",
     "a:0-7 a:16-23 a:8-15 a:24-31"),
    # VSC; Intel MPI
    ("OMP_NUM_THREADS=8 I_MPI_PIN_DOMAIN=omp -hosts a -perhost 4",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # VSC; Intel MPI
    ("I_MPI_PIN_DOMAIN=socket -hosts a -perhost 2 -n 2",
     "a:0-15 a:16-31"),
    # VSC; Intel MPI
    ("OMP_NUM_THREADS=4 I_MPI_PIN_DOMAIN=omp,compact -hosts a -perhost 4 -n 4",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # VSC; Intel MPI
    ("I_MPI_DEBUG=5 -hosts a:4 -env I_MPI_PIN_RESPECT_CPUSET=off -n 4",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # IT4Innovations; Open MPI 4
    ("--hostfile cores -bycore -bind-to-core",
     "a:0-1 a:2-3 a:4-5 a:6-7 a:8-9 a:10-11 a:12-13 a:14-15 a:16-17 a:18-19 a:20-21 a:22-23 "
     "a:24-25 a:26-27 a:28-29 a:30-31 b:0-1 b:2-3 b:4-5 b:6-7 b:8-9 b:10-11 b:12-13 b:14-15 "
     "b:16-17 b:18-19 b:20-21 b:22-23 b:24-25 b:26-27 b:28-29 b:30-31"),
    # IT4Innovations; Open MPI 4
    ("--hostfile pairs --map-by socket --bind-to socket",
     "a:0-15 a:16-31 b:0-15 b:16-31"),
    # IT4Innovations; Open MPI 4
    ("--hostfile single --bind-to none",
     "a:- b:-"),
    # Harvard FASRC; Open MPI 4
    ("--hostfile nodes -np 8 -N 4",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # CU Boulder; Open MPI 4
    ("--hostfile nodes -np 8 --mca btl tcp",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # CU Boulder; Open MPI 4
    ("--hostfile nodes --mca pml ob1 --mca btl openib,self,vader --mca btl_openib_cpc_include "
     "rdmacm --mca btl_openib_rroce_enable 1",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # CU Boulder; Intel MPI
    ("-hosts a:4 -n 4 -genv I_MPI_FABRICS=shm",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # CU Boulder; Intel MPI
    ("-hosts a:4 -n 4 -genv I_MPI_FABRICS shm:ofa",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # SJTU; Open MPI 4
    ("--hostfile nodes --mca pml ucx --mca osc ucx",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # SJTU; Open MPI 4
    ("--host a:4 -n 4 --mca mpi_cuda_support 0",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # SJTU; Open MPI 4
    ("OMPI_MCA_btl=^openib --hostfile nodes",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # SJTU; Intel MPI
    ("OMP_NUM_THREADS=8 KMP_AFFINITY=granularity=fine,compact,1,0 -hosts a:2 -n 2 -genvall",
     "a:0-15 a:16-31"),
    # Luxembourg; Open MPI 4
    ("-x PATH -x LD_LIBRARY_PATH -hostfile nodes",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # Luxembourg; Open MPI 4
    ("--hostfile nodes -np 8 --mca btl openib,self,sm",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31"),
    # Luxembourg; Intel MPI
    ("-np 4 -hosts a:4 -envlist OMP_NUM_THREADS,PATH,LD_LIBRARY_PATH",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
    # Users' scripts; Open MPI 4 and 5
    ("--hostfile cores -np 16 --map-by ppr:2:NUMA:PE=2",
     "a:0-3 a:4-7 a:8-11 a:12-15 a:16-19 a:20-23 a:24-27 a:28-31 b:0-3 b:4-7 b:8-11 b:12-15 "
     "b:16-19 b:20-23 b:24-27 b:28-31"),
    # Users' scripts; Intel MPI
    ("OMP_NUM_THREADS=4 I_MPI_PIN_DOMAIN=omp:compact I_MPI_PIN_ORDER=scatter -hosts a -ppn 4 "
     "-np 4",
     "a:0-3 a:4-7 a:8-11 a:12-15"),
    # Users' scripts; Intel MPI
    ("I_MPI_PIN_DOMAIN=omp:compact I_MPI_PIN_ORDER=scatter -hosts a -ppn 4 -np 4",
     "a:0-7 a:8-15 a:16-23 a:24-31"),
]

# Here Sluice differs, as docs/running.md and docs/flags.md say.
DIFFERENT = [
    # Open MPI 4: a:0-1 b:0-1
    ("--hostfile whole -N 1",
     "a:- b:-"),
    # Open MPI 4: a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15
    ("--hostfile nodes -np 3 true : -np 3",
     "a:0-7 a:8-15 a:16-23 a:24-31 b:0-15 b:16-31"),
    # Open MPI 4: a:0-7 b:0-7 a:8-15 b:8-15
    ("--hostfile nodes -n 4 --bynode",
     "a:0-15 b:0-15 a:16-31 b:16-31"),
    # Open MPI 4: a:10 a:11 a:12
    ("--host a:3 -np 3 --bind-to cpu-list:ordered --cpu-list 5,6,7",
     "a:10-11 a:12-13 a:14-15"),
    # MPICH: a:- a:- b:- b:-
    ("-hosts a,b -n 4 -ppn 2",
     "a:0-15 a:16-31 b:0-15 b:16-31"),
    # MPICH: a:0-1 b:0-1 a:2-3 b:2-3
    ("-f bare -n 4 -bind-to core",
     "a:0-1 a:2-3 a:4-5 a:6-7"),
    # Intel MPI: a:0,2,4,6 a:8,10,12,14 a:16,18,20,22 a:24,26,28,30
    ("I_MPI_PIN_PROCESSOR_LIST=allcores -hosts a:4 -n 4",
     "a:0-1 a:8-9 a:16-17 a:24-25"),
    # TACC; Open MPI 4: a:0-1 b:0-1
    ("--hostfile single -np 2 --map-by ppr:1:node",
     "a:- b:-"),
    # Luxembourg; Open MPI 4: a:0-1 b:0-1
    ("--hostfile single -npernode 1",
     "a:- b:-"),
    # IT4Innovations; Open MPI 4: a:0-1 b:0-1
    ("--hostfile cores -pernode",
     "a:- b:-"),
    # IT4Innovations; Open MPI 4: d:16-17 c:0-15 b:18-21 a:2-3,16-21 c:-
    ("--hostfile four -n 5 -rf spans",
     "d:16-19 c:0-15 b:18-21 a:2-3,16-21 c:0-31"),
    # IT4Innovations; Open MPI 4: the same hosts, with the NUMA nodes in turn
    ("--hostfile reversed",
     "b:0-1 b:2-3 b:4-5 b:6-7 b:8-9 b:10-11 b:12-13 b:14-15 b:16-17 b:18-19 b:20-21 b:22-23 "
     "b:24-25 b:26-27 b:28-29 b:30-31 a:0-1 a:2-3 a:4-5 a:6-7 a:8-9 a:10-11 a:12-13 a:14-15 "
     "a:16-17 a:18-19 a:20-21 a:22-23 a:24-25 a:26-27 a:28-29 a:30-31"),
    # SJTU; Open MPI 4: a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31
    ("--hostfile nodes -np 8 --mca opal_common_ucx_opal_mem_hooks 1 -x OMP_NUM_THREADS=1",
     "a:0-1 a:8-9 a:16-17 a:24-25 b:0-1 b:8-9 b:16-17 b:24-25"),
    # SJTU; Open MPI 4: a:0-7 a:8-15 a:16-23 a:24-31 a:0-7 a:8-15
    ("--host a:6 -np 6 -mca btl self,vader,tcp",
     "a:0-3 a:4-7 a:8-15 a:16-19 a:20-23 a:24-31"),
    # VSC; Open MPI 5: a:0-7 a:8-15 a:16-23 a:24-31 b:0-7 b:8-15 b:16-23 b:24-31
    ("OMP_NUM_THREADS=4 --hostfile whole --np 8 --map-by socket:PE=4 --bind-to core",
     "a:0-7 a:16-23 a:8-15 a:24-31 b:0-7 b:16-23 b:8-15 b:24-31"),
]

# A line with one of these gets a note that it is left out. Any other line runs in silence.
NOTED = ["omp,compact", "I_MPI_PIN_RESPECT_CPUSET", "btl_openib_cpc_include", "osc",
         "opal_common_ucx_opal_mem_hooks"]


class JobScripts(MachineTest):
    def test_places(self):
        if self.bindings_of("-n", 2, env=SMALL)[0][1] == "-":
            self.skipTest("under a CPU quota, nothing is bound by default")
        for name, text in FILES.items():
            (self.folder / name).write_text(text)
        for line, expected in SAME + DIFFERENT:
            with self.subTest(line):
                note = next((word for word in NOTED if word in line), None)
                self.assertEqual(self.places_of(line, note), expected)


unittest.main()
