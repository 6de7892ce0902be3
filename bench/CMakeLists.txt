# Plain MPI, built as any user's program is.
file(GLOB cases CONFIGURE_DEPENDS cases/*.c)
add_executable(sluice_bench sluice_bench.c ${cases})
target_link_libraries(sluice_bench PRIVATE mpi_abi)
set_target_properties(sluice_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SLUICE_BIN})

foreach(program interleaved_io matching overlap threads)
    add_executable(bench_${program} ${program}.c)
    target_link_libraries(bench_${program} PRIVATE mpi_abi Threads::Threads)
    set_target_properties(bench_${program} PROPERTIES OUTPUT_NAME ${program})
endforeach()
