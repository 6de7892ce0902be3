# rattler-build build --recipe packaging/conda --output-dir FOLDER
#
# Sluice goes under opt/sluice, so that it shares no file with the MPI that the environment's other
# packages depend on. Activating the environment puts it first on PATH.

package:
  name: sluice
  version: 0.6.1

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script: build.sh

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('fortran') }}
    - ${{ stdlib('c') }}
    - cmake >=3.20
    - ninja
    - python >=3.9
  host:
    - elfutils
    - libhwloc
    - libsodium
    - rdma-core
  # A job loads these only if it needs them.
  ignore_run_exports:
    from_package:
      - elfutils
      - rdma-core

tests:
  - script:
      - mpirun --version | grep Sluice
      - mpirun --timeout 120 -n 2 sluice_bench --max 8 --time 0 latency

about:
  summary: MPI 5.0 library and launcher
  description: Runs programs built for the standard MPI ABI, Open MPI, MPICH and Intel MPI.
  license: BSD-3-Clause
  license_file: LICENSE
