sluice_mpi_test(cart 1 7)
sluice_mpi_test(create 5)
sluice_mpi_test(dims 1)
sluice_mpi_test(dup 1 3)
sluice_mpi_test(graph 1 5)
sluice_mpi_test(inter 2 5)
sluice_mpi_test(split 1 6)
sluice_mpi_test(split_type 4)
sluice_mpi_test(threads 3)
sluice_mpi_test(waits 5)
sluice_mpi_test(tolerated 2)

set(mpirun ${SLUICE_BIN}/mpirun --mca plm_rsh_agent ${PROJECT_SOURCE_DIR}/tests/simulated-ssh
    --mca btl_tcp_if_include lo)
set(programs ${CMAKE_CURRENT_BINARY_DIR})

# The way that large communicators are split.
set(by_tree ${mpirun} --mca comm_split_allgather_max 0)
sluice_test(split.tree ${by_tree} -n 11 ${programs}/split)
sluice_test(split_type.tree ${by_tree} -n 4 ${programs}/split_type)

sluice_test_program(reorder)
sluice_test(reorder.blocks ${mpirun} -H a:4,b:4,c:4,d:4 -n 16 ${programs}/reorder 8 4)
sluice_test(reorder.cyclic ${by_tree} -H a:8,b:8 --map-by node -n 16 ${programs}/reorder 6 2)
sluice_test(reorder.uneven ${by_tree} -H a:6,b:6,c:4 --map-by node -n 16 ${programs}/reorder 9 3)
