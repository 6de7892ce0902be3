sluice_script_test(example)
set_property(TEST plugin/example APPEND PROPERTY ENVIRONMENT TEST_CMAKE=${CMAKE_COMMAND})

add_library(regions MODULE regions.c)
target_include_directories(regions PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(regions PRIVATE _GNU_SOURCE=)
add_dependencies(tests_plugin regions rma_model)
sluice_test(regions ${SLUICE_BIN}/mpirun -n 2 --mca btl self,$<TARGET_FILE:regions>
    --mca osc_shared_memory 0 $<TARGET_FILE:rma_model>)

add_library(moody MODULE moody.c)
target_include_directories(moody PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(moody PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(tests_plugin moody)
sluice_test_program(in_order)
sluice_script_test(routes)
