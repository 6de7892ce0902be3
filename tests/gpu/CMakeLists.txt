# These take the real driver, and are skipped where there is no GPU.
sluice_mpi_test(messages 2)
sluice_mpi_test(lifetimes 2)
sluice_mpi_test(reductions 2)
sluice_mpi_test(bad_input 2)
sluice_mpi_test(everywhere 3)

file(GLOB sources CONFIGURE_DEPENDS libcuda/*.c)
add_library(gpu_stand_in SHARED ${sources})
set_target_properties(gpu_stand_in PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
target_include_directories(gpu_stand_in PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(gpu_stand_in PRIVATE _GNU_SOURCE)
# It interprets kernels, which must be quick in every build. Its helpers' names must not meet those
# of the program that loads it.
target_compile_options(gpu_stand_in PRIVATE -O2 -fno-sanitize=all -fno-semantic-interposition)
target_link_options(gpu_stand_in PRIVATE -Wl,-Bsymbolic-functions)
target_link_libraries(gpu_stand_in PRIVATE Threads::Threads m)
sluice_script_test(on_stand_in)

# For `mpirun -x LD_PRELOAD=libgpu_mirror.so`, with which .ci/run runs the other folders' tests.
add_custom_command(OUTPUT mirror.c DEPENDS mirror.py generated_headers
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/mirror.py mirror.c VERBATIM)
add_library(gpu_mirror SHARED mirror.c)
target_link_libraries(gpu_mirror PRIVATE gpu_stand_in mpi_abi)

add_executable(gpu_kernels kernels.c)
set_target_properties(gpu_kernels PROPERTIES OUTPUT_NAME kernels)
target_include_directories(gpu_kernels PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gpu_kernels PRIVATE sluice_core)
sluice_script_test(toolkit)
add_dependencies(tests_gpu gpu_stand_in gpu_mirror gpu_kernels)
