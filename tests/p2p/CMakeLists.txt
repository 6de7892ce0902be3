# Safe programs: none relies on buffering, so all pass at pml_unexpected_limit 0.
sluice_mpi_test(arguments 1)
sluice_mpi_test(buffered 2)
sluice_mpi_test(cancel 2)
sluice_mpi_test(cancel_alone 2)
sluice_mpi_test(cancel_many 2)
sluice_mpi_test(completion 2)
sluice_mpi_test(generalized 1)
sluice_mpi_test(leftovers 2)
sluice_mpi_test(matching 1 2 4)
sluice_mpi_test(partitioned 2)
sluice_mpi_test(partitions_leave 2)
sluice_mpi_test(persistent 2)
sluice_mpi_test(probe 3)
sluice_mpi_test(repeated_tests 2)
sluice_mpi_test(self_and_null 2)
sluice_mpi_test(send_modes 2)
sluice_mpi_test(sendrecv 1 2 5)
sluice_mpi_test(short_replies 2)
sluice_mpi_test(sizes 2)
sluice_mpi_test(traffic 2 5)
sluice_mpi_test(truncation 2)

sluice_unit_test(contests)
sluice_mpi_test(busy_peers 4)

sluice_mpi_test(overlap 2 3)
sluice_test(overlap.channels ${SLUICE_BIN}/mpirun -n 2 --mca mpi_channels 4
    ${CMAKE_CURRENT_BINARY_DIR}/overlap threads)
sluice_test_program(thread_wanted)
set(program ${CMAKE_CURRENT_BINARY_DIR}/thread_wanted)
sluice_test(thread_wanted.default ${SLUICE_BIN}/mpirun -n 2 ${program} 1)
foreach(setting SLUICE_mpi_async_progress=false MPIR_CVAR_ASYNC_PROGRESS=0 MPICH_ASYNC_PROGRESS=no
        I_MPI_ASYNC_PROGRESS=disable)
    sluice_test(thread_wanted.${setting} env ${setting} ${SLUICE_BIN}/mpirun -n 2 ${program} 0)
endforeach()

# It relies on buffering, and nothing may rescue it.
sluice_test_program(bursts)
sluice_test(bursts ${SLUICE_BIN}/mpirun -n 2 --mca pml_stall_detection false
    ${CMAKE_CURRENT_BINARY_DIR}/bursts)

sluice_test_program(ring_rewinds)
sluice_test(ring_rewinds ${SLUICE_BIN}/mpirun -n 2 ${CMAKE_CURRENT_BINARY_DIR}/ring_rewinds)

sluice_test_program(sender_away)
sluice_test(sender_away ${SLUICE_BIN}/mpirun -n 2 --mca mpi_yield_when_idle 0
    ${CMAKE_CURRENT_BINARY_DIR}/sender_away)
