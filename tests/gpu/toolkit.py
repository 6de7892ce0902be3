"""Where the CUDA toolkit is installed, it judges the kernels and the hand-written declarations."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

import jobs

ROOT = Path(__file__).resolve().parents[2]
PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
HEADERS = Path(PTXAS or "/").resolve().parent.parent / "include"
SPELLINGS = {
    "CU_SUCCESS": "CUDA_SUCCESS", "CU_OUT_OF_MEMORY": "CUDA_ERROR_OUT_OF_MEMORY",
    "CU_NOT_READY": "CUDA_ERROR_NOT_READY", "CU_POINTER_": "CU_POINTER_ATTRIBUTE_",
    "CU_TYPE_": "CU_MEMORYTYPE_", "CU_NON_BLOCKING_STREAM": "CU_STREAM_NON_BLOCKING",
    "CU_CAPTURE_": "CU_STREAM_CAPTURE_MODE_", "CU_EVENT_UNTIMED": "CU_EVENT_DISABLE_TIMING",
    "CU_HOST_DEVICE_MAP": "CU_MEMHOSTALLOC_DEVICEMAP", "CU_HOST_": "CU_MEMHOSTALLOC_",
    "CU_IPC_LAZY_": "CU_IPC_MEM_LAZY_ENABLE_", "CU_RANGE_": "CU_MEM_RANGE_HANDLE_TYPE_",
    "CU_CTX_": "CU_CTX_"}


def constants(path):
    return re.findall(r"^    (CU\w+) = (\d+),", (ROOT / path).read_text(), re.MULTILINE)


def real_name(name):
    start = next(start for start in SPELLINGS if name.startswith(start))
    return name.replace(start, SPELLINGS[start])


@unittest.skipUnless(PTXAS, "needs the CUDA toolkit")
class Toolkit(unittest.TestCase):
    def test_every_kernel_assembles(self):
        with tempfile.TemporaryDirectory() as folder:
            self.assertEqual(jobs.run(jobs.PROGRAMS / "kernels", folder).returncode, 0)
            texts = [path.read_text().partition(".visible") for path in Path(folder).iterdir()]
            self.assertGreater(len(texts), 100)
            module = Path(folder, "all.ptx")
            module.write_text(texts[0][0] + "".join(
                ".visible" + body.replace("sluice", f"kernel{number}")
                for number, (_, _, body) in enumerate(texts)))
            outcome = jobs.run(PTXAS, "-O0", "-arch=sm_80", module, "-o", Path(folder, "all"))
        self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))

    @unittest.skipUnless((HEADERS / "cuda.h").exists(), "needs cuda.h")
    def test_declarations_agree_with_the_header(self):
        own = "src/memory/gpu/cuda_api.h"
        values = [(real_name(name), value) for name, value in constants(own)]
        values += constants("tests/gpu/cuda.h")
        lines = [f'_Static_assert({name} == {value}, "");' for name, value in values]
        # A call with as many arguments, under the name that the header's macros must lead to.
        text = (ROOT / own).read_text().replace("\\\n", "")
        for name, suffix, types in re.findall(r"F\((cu\w+), (\w*), \(([^)]*)\)\)", text):
            zeros = ["(CUipcMemHandle){{0}}" if each.strip() == "struct gpu_ipc_handle" else "0"
                     for each in types.split(",")]
            lines += [f"int call_{name}(void) {{ return {name}({', '.join(zeros)}); }}",
                      f'_Static_assert(sizeof TEXT({name}) == sizeof "{name}{suffix}", "{name}");']
        self.assertGreater(len(lines), 100)
        source = "#include <cuda.h>\n#define QUOTE(x) #x\n#define TEXT(x) QUOTE(x)\n"
        outcome = jobs.run("cc", "-fsyntax-only", "-Werror", f"-I{HEADERS}", "-xc", "-",
                           input=source + "\n".join(lines))
        self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))


unittest.main()
