sluice_test_program(mistakes)
target_compile_options(check_mistakes PRIVATE -g -O0) # each call keeps its own line
sluice_test_program(correct)
add_dependencies(tests_check product)
sluice_script_test(findings)
if(SLUICE_FORTRAN)
    set_property(TEST check/findings APPEND PROPERTY ENVIRONMENT TEST_FORTRAN=1)
endif()
sluice_unit_test(intervals)

# Other folders' correct programs, which an error from the checker would make fail.
foreach(test coll/model:2 comm/dup:3 comm/inter:2 io/collective:3 p2p/cancel:2 p2p/completion:2
        p2p/partitioned:2 p2p/persistent:2 p2p/probe:3 p2p/send_modes:2 p2p/truncation:2
        rma/model:3 world/sessions_around_world:3)
    string(REGEX MATCH "(.*)/(.*):(.*)" test ${test})
    set(program ${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
    sluice_test(${program} ${SLUICE_BIN}/mpirun --check -n ${CMAKE_MATCH_3} $<TARGET_FILE:${program}>)
    add_dependencies(tests_check ${program})
endforeach()
