# The library once more, with a hook at each load and store. hooks.c has the other ends.
get_target_property(base sluice_base SOURCES)
get_target_property(core sluice_core SOURCES)
list(FILTER core EXCLUDE REGEX "/transport/(verbs|ofi)/")
file(GLOB binding CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/binding/*.c
    ${PROJECT_SOURCE_DIR}/src/binding/standard/*.c)
set(generated ${SLUICE_BINDING_standard} ${SLUICE_GENERATED}/observed.c)
set_source_files_properties(${generated} PROPERTIES GENERATED ON)

# The calls that move no data are most of the time to compile, and need neither hooks nor speed.
set(plain ${generated})
list(FILTER plain EXCLUDE REGEX "/(p2p|request|coll)\\.c$")
set_source_files_properties(${plain} PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=thread")

add_library(scale_modelled SHARED ${base} ${core} ${binding} ${generated} launcher.c
    $<TARGET_OBJECTS:scale_program>)
add_dependencies(scale_modelled generated_headers)
target_include_directories(scale_modelled PRIVATE
    $<TARGET_PROPERTY:sluice_core,INCLUDE_DIRECTORIES>
    ${PROJECT_SOURCE_DIR}/src/binding/standard ${SLUICE_GENERATED}/standard)
target_compile_definitions(scale_modelled PRIVATE
    $<TARGET_PROPERTY:sluice_settings,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_options(scale_modelled PRIVATE
    -Og -g0 -w -fvisibility=hidden -U_FORTIFY_SOURCE
    -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset
    -fsanitize=thread --param=tsan-instrument-func-entry-exit=0
    -include ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h)
set(wrapped launcher_mpirun memcpy memmove memset mmap munmap getpid process_vm_readv
    process_vm_writev clock_gettime sched_getcpu sched_getaffinity sched_yield ppoll)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(scale_modelled PRIVATE ${wrapped} LINKER:-Bsymbolic,-z,now)
target_link_libraries(scale_modelled PRIVATE ${SODIUM_ARCHIVE} Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(scale_program OBJECT program.c)
add_dependencies(scale_program generated_headers)
set_target_properties(scale_program PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(scale_program PRIVATE ${SLUICE_INCLUDE})
target_compile_options(scale_program PRIVATE -O2)

add_executable(scale_cache_model main.c coherence.c cores.c hooks.c image.c)
set_target_properties(scale_cache_model PROPERTIES
    OUTPUT_NAME cache_model RUNTIME_OUTPUT_DIRECTORY .. ENABLE_EXPORTS ON)
target_compile_definitions(scale_cache_model PRIVATE _GNU_SOURCE)
target_compile_options(scale_cache_model PRIVATE -O2 -flto)
target_link_options(scale_cache_model PRIVATE -flto)
target_link_libraries(scale_cache_model PRIVATE scale_modelled m)
add_dependencies(tests_scale scale_cache_model)

# The same program on the real library, for check.py.
add_executable(scale_timed timed.c)
set_target_properties(scale_timed PROPERTIES OUTPUT_NAME timed)
target_compile_options(scale_timed PRIVATE -O2)
target_link_libraries(scale_timed PRIVATE scale_program mpi_abi m)
add_dependencies(tests_scale scale_timed)
