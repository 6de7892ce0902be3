sluice_test_program(bounded)
foreach(limit 0 64k 4m)
    sluice_test(bounded.${limit} ${SLUICE_BIN}/mpirun --mca pml_unexpected_limit ${limit} -n 5
        ${CMAKE_CURRENT_BINARY_DIR}/bounded)
endforeach()

sluice_test_program(shrinks)
sluice_test(shrinks ${SLUICE_BIN}/mpirun -n 2 ${CMAKE_CURRENT_BINARY_DIR}/shrinks)
sluice_not_under_sanitizers(shrinks) # which hold on to freed memory

# The stall detector's timer would end a sleep whose wake-up was lost.
sluice_test_program(sleeps)
sluice_test(sleeps ${SLUICE_BIN}/mpirun --mca pml_stall_detection false -n 3
    ${CMAKE_CURRENT_BINARY_DIR}/sleeps)

sluice_test(sleeps.tcp ${SLUICE_BIN}/mpirun --mca pml_stall_detection false --mca btl self,tcp
    --mca btl_tcp_if_include lo --mca mpi_yield_when_idle 1 -n 2
    ${CMAKE_CURRENT_BINARY_DIR}/sleeps)

sluice_test_program(stuck)
sluice_script_test(stalls)
sluice_test_program(random_program)
sluice_script_test(random_programs)

sluice_mpi_test(many_requests 2)
sluice_not_under_sanitizers(many_requests.2) # which make each look many times slower
sluice_mpi_test(own_thread 2)
sluice_mpi_test(runs_ahead 2 4)
sluice_test(runs_ahead.tcp ${SLUICE_BIN}/mpirun --mca btl self,tcp --mca btl_tcp_if_include lo -n 4
    ${CMAKE_CURRENT_BINARY_DIR}/runs_ahead)
sluice_test(runs_ahead.small ${SLUICE_BIN}/mpirun --mca pml_unexpected_limit 16k -n 3
    ${CMAKE_CURRENT_BINARY_DIR}/runs_ahead)

sluice_test_program(wakes)
sluice_test(wakes ${SLUICE_BIN}/mpirun --mca pml_stall_detection false --mca coll_sm_after 0 -n 6
    ${CMAKE_CURRENT_BINARY_DIR}/wakes)
sluice_not_under_sanitizers(wakes) # which have their own wrappers of the calls that it counts
