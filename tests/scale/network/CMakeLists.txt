add_executable(scale_network_model main.c network.c scripts.c)
set_target_properties(scale_network_model PROPERTIES
    OUTPUT_NAME network_model RUNTIME_OUTPUT_DIRECTORY ..)
target_include_directories(scale_network_model PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(scale_network_model PRIVATE -O2)
target_link_libraries(scale_network_model PRIVATE sluice_core m)
add_dependencies(tests_scale scale_network_model)
