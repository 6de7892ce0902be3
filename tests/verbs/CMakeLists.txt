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

    add_executable(verbs_incast incast.c)
    set_target_properties(verbs_incast PROPERTIES OUTPUT_NAME incast)
    target_include_directories(verbs_incast PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(verbs_incast PRIVATE sluice_core)
    add_dependencies(tests_verbs verbs_incast)
    sluice_test_program(without_userfaultfd)
    sluice_script_test(fabrics)

    # A sample of the other folders' programs under each profile, with two cards and so few queue
    # pairs that connections close.
    foreach(profile mlx5 bnxt_re irdma)
        sluice_test(on_${profile} env STAND_IN_VERBS_PROFILE=${profile} STAND_IN_VERBS_CARDS=2
            ${CMAKE_CURRENT_BINARY_DIR}/with-stand-in sh -ec
            "for program do \"$0\" -n 4 --mca btl self,verbs --mca osc_shared_memory 0 \
                --mca btl_verbs_queue_pairs 3 \"$program\"\ndone"
            ${SLUICE_BIN}/mpirun $<TARGET_FILE:p2p_sendrecv> $<TARGET_FILE:coll_padding>
            $<TARGET_FILE:rma_lock_order>)
    endforeach()
    add_dependencies(tests_verbs p2p_sendrecv coll_padding rma_lock_order)
endif()
