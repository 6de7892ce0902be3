# libFuzzer targets. Each has its own copies of the files that it aims at, so that only those count
# as coverage, and takes the rest from the core. As tests they make a short run from a fixed seed.
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang OR NOT SLUICE_SANITIZE MATCHES address)
    # Never built: it tells clang-tidy how to read the files.
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
    target_include_directories(fuzz_sources PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(fuzz_sources PRIVATE sluice_settings)
    return()
endif()

# sluice_fuzz_target(NAME RUNS N [AIMS_AT FILE...] [MOCKS FUNCTION...] [LINKS LIBRARY...])
function(sluice_fuzz_target name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" RUNS "AIMS_AT;MOCKS;LINKS")
    list(TRANSFORM arg_AIMS_AT PREPEND ${PROJECT_SOURCE_DIR}/src/)
    list(TRANSFORM arg_MOCKS PREPEND LINKER:--wrap=)
    file(GLOB sources CONFIGURE_DEPENDS ${name}.c ${arg_AIMS_AT})
    add_executable(fuzz_${name} ${sources})
    set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name})
    target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer ${arg_MOCKS})
    target_link_libraries(fuzz_${name} PRIVATE ${arg_LINKS})
    add_dependencies(tests_fuzz fuzz_${name})
    sluice_test(${name} ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${name}
        --fresh -seed=1 -runs=${arg_RUNS})
endfunction()

add_library(fuzz_child OBJECT child.c)
target_include_directories(fuzz_child PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_child PUBLIC sluice_base)
target_link_options(fuzz_child INTERFACE LINKER:--wrap=exit,--wrap=_exit,--wrap=_Exit)

# mpirun, cut off from processes, files and other programs' sockets.
get_target_property(sources mpirun SOURCES)
list(FILTER sources EXCLUDE REGEX /main.c$)
add_library(fuzz_mpirun OBJECT ${sources} mock_system.c)
target_include_directories(fuzz_mpirun PRIVATE
    ${PROJECT_SOURCE_DIR}/tests ${PROJECT_BINARY_DIR}/src/mpirun)
target_include_directories(fuzz_mpirun SYSTEM PRIVATE ${HWLOC_HEADERS} ${SODIUM_HEADERS})
target_compile_options(fuzz_mpirun PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz_mpirun PUBLIC sluice_base ${HWLOC_LIBRARY})
foreach(mock bind chdir connect listener_on_status_request listener_open listener_variable fopen kill map_job
        mkdir open poll posix_openpt process_start processes_init processes_sweep unlink)
    target_link_options(fuzz_mpirun INTERFACE LINKER:--wrap=${mock})
endforeach()

sluice_fuzz_target(hosts RUNS 3000 LINKS fuzz_mpirun fuzz_child)
sluice_fuzz_target(command_line RUNS 100 LINKS fuzz_mpirun fuzz_child
    AIMS_AT config/*.c base/words.c)
sluice_fuzz_target(launcher_messages RUNS 100 LINKS fuzz_mpirun fuzz_child
    AIMS_AT observe/wait_table.c)
sluice_fuzz_target(parameter_file RUNS 1000 LINKS sluice_base
    AIMS_AT config/*.c base/words.c)
sluice_fuzz_target(pmi RUNS 1000 LINKS sluice_core AIMS_AT boot/pmi.c boot/exchange.c boot/text_values.c)
sluice_fuzz_target(pmi_server RUNS 100 LINKS fuzz_mpirun fuzz_child)
sluice_fuzz_target(tcp RUNS 1000 LINKS sluice_core AIMS_AT transport/tcp/*.c)
sluice_fuzz_target(frames RUNS 100 LINKS sluice_core fuzz_child AIMS_AT p2p/*.c stall/*.c
    MOCKS transports_init transport_for_local_peer)
sluice_fuzz_target(port_name RUNS 10000 LINKS sluice_core AIMS_AT world/port_name.c os/address.c)
sluice_fuzz_target(datatype RUNS 10000 LINKS sluice_core
    AIMS_AT datatype/wire.c datatype/layout.c datatype/walk.c datatype/copy.c)
sluice_fuzz_target(rank_map RUNS 10000 LINKS sluice_base AIMS_AT base/rank_map.c)
sluice_fuzz_target(series RUNS 5000 LINKS sluice_base AIMS_AT base/series.c)
sluice_fuzz_target(striping RUNS 10000 LINKS sluice_settings AIMS_AT io/striping.c)
sluice_fuzz_target(suppressions RUNS 2000 LINKS sluice_base AIMS_AT check/suppressions.c)
sluice_fuzz_target(demangle RUNS 5000 LINKS sluice_settings AIMS_AT os/demangle.c)
