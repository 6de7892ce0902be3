"""usage: mirror.py OUTPUT

Write a library for LD_PRELOAD that makes any MPI program pass its buffers as a GPU's. It moves each
address into the stand-in's mirror of the host's memory, where the CPU faults and the device finds
the same bytes. With MIRROR_EVEN_RANKS set, odd ranks keep their buffers on the host.
"""

import sys
from pathlib import Path

API = Path(__file__).resolve().parents[2] / "api"
sys.path.insert(0, str(API))

from generator.c_text import signatures  # noqa: E402
from generator.kinds import Form  # noqa: E402
from generator.table import read_areas  # noqa: E402

START = """
#include "gpu/libcuda/driver.h"
#include "gpu/libcuda/stand_in.h"
#include <mpi.h>
#include <stdlib.h>

static uintptr_t shift;

__attribute__((constructor)) static void start(void) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    CUcontext context;
    if (getenv("MIRROR_EVEN_RANKS") && rank && atoi(rank) % 2) return;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 1) || cuCtxSetCurrent(context) ||
        stand_in_mirror_host() || cuCtxSetCurrent(NULL))
        abort();
    shift = STAND_IN_MIRROR;
}

static void *mirrored(const void *address) {
    return (void *)((uintptr_t)address + (address && address != MPI_IN_PLACE ? shift : 0));
}

static void unmirror(void *address) {
    *(uintptr_t *)address %= STAND_IN_MIRROR;
}

int MPI_Win_get_attr(MPI_Win win, int key, void *value, int *flag) {
    int code = PMPI_Win_get_attr(win, key, value, flag);
    if (!code && key == MPI_WIN_BASE) unmirror(value);
    return code;
}
"""


def takes_data(function, parameter):
    if function.name in ("Win_attach", "Win_detach", "Get_address", "Address", "Free_mem"):
        return False
    return parameter.kind.form is Form.BUFFER and parameter.kind.name in ("buffer", "pointer")


lines = [START]
for area in read_areas(API / "functions"):
    for form in signatures(f for f in area.functions if f.is_in("standard")):
        if "removed" in form.function.flags or not any(
                takes_data(form.function, p) for p in form.parameters):
            continue
        arguments = ", ".join(f"mirrored({p.name})" if takes_data(form.function, p) else p.name
                              for p in form.parameters)
        lines.append(f"{form.prototype(form.name)} {{ return P{form.name}({arguments}); }}")
Path(sys.argv[1]).write_text("\n".join(lines) + "\n")
