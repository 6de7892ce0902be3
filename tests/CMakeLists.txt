# Each folder tests one area, and its name is the label of its tests: `ctest -L p2p`.

# sluice_test_program(NAME): builds NAME.c of this folder as a user's MPI program, AREA_NAME.
function(sluice_test_program name)
    get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    add_executable(${area}_${name} ${name}.c)
    set_target_properties(${area}_${name} PROPERTIES OUTPUT_NAME ${name})
    target_include_directories(${area}_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_compile_definitions(${area}_${name} PRIVATE _GNU_SOURCE)
    target_compile_options(${area}_${name} PRIVATE -O1)
    target_link_libraries(${area}_${name} PRIVATE mpi_abi Threads::Threads m)
    add_dependencies(tests_${area} ${area}_${name})
endfunction()

# sluice_test(NAME COMMAND...): runs any command. Exit status 77 means skipped. Sleeps have no
# time limit in tests, so that a lost wake-up fails instead of costing 100 ms. They also come
# early, so that short waits reach them.
function(sluice_test name)
    get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    add_test(NAME ${area}/${name} COMMAND ${ARGN})
    set(environment
        SLUICE_wait_sleep_limit_ms=0 SLUICE_wait_awake_ms=2 TEST_PREFIX=${PROJECT_BINARY_DIR}
        TEST_PROGRAMS=${CMAKE_CURRENT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
        PYTHONDONTWRITEBYTECODE=1 TEST_SANITIZE=${SLUICE_SANITIZE}
        TEST_BUILD_TYPE=${CMAKE_BUILD_TYPE})
    set_tests_properties(${area}/${name} PROPERTIES
        LABELS ${area} TIMEOUT 180 SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()

# sluice_single_test(NAME PROGRAM COMMAND...): a test of one process. These have the label `single`,
# and in a cross build the emulator runs PROGRAM in place of COMMAND.
add_custom_target(tests_single)
function(sluice_single_test name program)
    get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    if(CMAKE_CROSSCOMPILING)
        sluice_test(${name} ${area}_${program})
    else()
        sluice_test(${name} ${ARGN})
    endif()
    set_property(TEST ${area}/${name} APPEND PROPERTY LABELS single)
    add_dependencies(tests_single ${area}_${program})
endfunction()

# sluice_mpi_test(NAME RANKS...): builds NAME.c and runs it on each number of ranks. Words in the
# environment variable TEST_MPIRUN_FLAGS go to mpirun, to run the same tests in another setting.
function(sluice_mpi_test name)
    sluice_test_program(${name})
    foreach(ranks ${ARGN})
        set(command sh -c "exec \"$0\" $TEST_MPIRUN_FLAGS \"$@\""
            ${SLUICE_BIN}/mpirun -n ${ranks} ${CMAKE_CURRENT_BINARY_DIR}/${name})
        if(ranks EQUAL 1 AND NOT CMAKE_CURRENT_SOURCE_DIR MATCHES "/dynamic$") # those spawn more
            sluice_single_test(${name}.1 ${name} ${command})
        else()
            sluice_test(${name}.${ranks} ${command})
        endif()
    endforeach()
endfunction()

# sluice_script_test(NAME): runs NAME.py, a unittest module that looks at whole jobs from outside.
function(sluice_script_test name)
    sluice_test(${name} ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
endfunction()

# sluice_unit_test(NAME): builds NAME.c against the core, for what no MPI call can reach.
function(sluice_unit_test name)
    get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    add_executable(${area}_${name} ${name}.c)
    target_include_directories(${area}_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${area}_${name} PRIVATE sluice_core)
    add_dependencies(tests_${area} ${area}_${name})
    sluice_single_test(${name} ${name} ${area}_${name})
endfunction()

# sluice_not_under_sanitizers(NAME...): leaves tests of this folder out of a sanitizer build. Give
# the reason in a comment. Part of a script says it with jobs.not_under_sanitizers.
function(sluice_not_under_sanitizers)
    get_filename_component(area ${CMAKE_CURRENT_SOURCE_DIR} NAME)
    list(TRANSFORM ARGN PREPEND ${area}/)
    if(SLUICE_SANITIZE)
        set_tests_properties(${ARGN} PROPERTIES DISABLED ON)
    endif()
endfunction()

file(GLOB areas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(area ${areas})
    get_filename_component(area ${area} DIRECTORY)
    add_custom_target(tests_${area})
    add_subdirectory(${area})
endforeach()
