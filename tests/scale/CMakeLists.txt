# Models that run the library's own code on machines larger than this one; see docs/scaling.md.

# The cache model takes the place of gcc's ThreadSanitizer, so it goes with no real sanitizer.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT SLUICE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(cache)
    sluice_script_test(cache_counts)
endif()

# sluice_scale_test(NAME FILES FILE... RENAMES OLD=NEW...): a test with its own copies of some files
# of the core, in which some names lead to its stand-ins. Unlike --wrap, that survives LTO.
function(sluice_scale_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FILES;RENAMES")
    list(TRANSFORM arg_FILES PREPEND ${PROJECT_SOURCE_DIR}/src/)
    sluice_unit_test(${name})
    target_sources(scale_${name} PRIVATE ${arg_FILES})
    target_compile_definitions(scale_${name} PRIVATE ${arg_RENAMES})
endfunction()

sluice_scale_test(huge_job FILES boot/boot.c transport/candidates.c
    RENAMES launcher_mpirun=stand_in_launcher tcp_transport=stand_in_network)
sluice_not_under_sanitizers(huge_job) # which have a heap of their own
set(replaced clock_ns snapshot_take snapshot_is_still reach_peer reach_and_send p2p_link_state
    stall_report_start)
list(TRANSFORM replaced REPLACE .+ \\0=stand_in_\\0)
sluice_scale_test(chases FILES stall/chase.c RENAMES ${replaced})
add_subdirectory(network)
sluice_test_program(network_traffic)
sluice_script_test(network_counts)
