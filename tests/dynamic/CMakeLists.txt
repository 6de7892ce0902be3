sluice_mpi_test(ports 3)
sluice_mpi_test(spawn 2)
sluice_test(spawn.alone $<TARGET_FILE:dynamic_spawn>)
# On one host, jobs use the network only if they are told to.
sluice_test(spawn.tcp ${SLUICE_BIN}/mpirun --mca btl self,tcp -n 2 $<TARGET_FILE:dynamic_spawn>)
sluice_mpi_test(respawn 1)
sluice_test(respawn.alone $<TARGET_FILE:dynamic_respawn>)
sluice_mpi_test(crowd 12)
sluice_mpi_test(names 2)
sluice_test(names.alone $<TARGET_FILE:dynamic_names>)
sluice_test_program(family)
sluice_test_program(keys)
sluice_script_test(troubles)
sluice_test_program(visitor)
sluice_script_test(separate_jobs)

# Ports and spawned jobs would otherwise listen on every interface.
get_property(tests DIRECTORY PROPERTY TESTS)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT SLUICE_btl_tcp_if_include=lo)

# mallinfo2() counts the blocks in glibc's thread cache as used, and that cache fills only slowly.
list(FILTER tests INCLUDE REGEX respawn)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
