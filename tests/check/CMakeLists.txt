sluice_test_program(mistakes)
target_compile_options(check_mistakes PRIVATE -g -O0) # each call keeps its own line
sluice_test_program(correct)
add_dependencies(tests_check product)
sluice_script_test(findings)
sluice_unit_test(intervals)
