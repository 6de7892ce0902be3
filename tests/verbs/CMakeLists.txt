# The tests of the ofi transport run these three as well.
add_executable(verbs_link_failure link_failure.c)
set_target_properties(verbs_link_failure PROPERTIES OUTPUT_NAME link_failure)
target_include_directories(verbs_link_failure PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(verbs_link_failure PRIVATE sluice_core)
add_dependencies(tests_verbs verbs_link_failure)
sluice_test_program(late_receiver)
sluice_test_program(traffic)
sluice_script_test(on_device)
sluice_unit_test(nearest_cards)
if(SLUICE_VERBS)
    file(GLOB sources CONFIGURE_DEPENDS libibverbs/*.c)
    add_library(verbs_stand_in SHARED ${sources})
    set_target_properties(verbs_stand_in PROPERTIES
        OUTPUT_NAME ibverbs SOVERSION 1 C_VISIBILITY_PRESET default
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
    target_compile_definitions(verbs_stand_in PRIVATE _GNU_SOURCE)
    # Its own names must not meet those of the program that loads it.
    target_link_options(verbs_stand_in PRIVATE -Wl,-Bsymbolic)
    target_link_libraries(verbs_stand_in PRIVATE Threads::Threads)
    add_dependencies(tests_verbs verbs_stand_in)
    configure_file(with-stand-in with-stand-in COPYONLY)

    sluice_test(on_stand_in ${CMAKE_CURRENT_BINARY_DIR}/with-stand-in
        ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/on_device.py)
endif()
