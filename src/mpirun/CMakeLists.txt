find_library(HWLOC_LIBRARY hwloc REQUIRED)
find_path(HWLOC_HEADERS hwloc.h REQUIRED)

# The page of --report, as the bytes of a C array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/profile/page.html)
file(READ report/profile/page.html page HEX)
string(REGEX REPLACE ".." "0x\\0," page "${page}")
file(GENERATE OUTPUT page_bytes.h CONTENT "${page}\n")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX /srun_guard/)
add_executable(mpirun ${sources})
if(PMIX_HEADERS)
    set_property(SOURCE pmi/pmix_server.c APPEND PROPERTY COMPILE_DEFINITIONS SLUICE_PMIX)
    target_include_directories(mpirun SYSTEM PRIVATE ${PMIX_HEADERS})
endif()
target_include_directories(mpirun PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(mpirun PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SLUICE_BIN})
target_include_directories(mpirun SYSTEM PRIVATE ${HWLOC_HEADERS} ${SODIUM_HEADERS})
target_link_libraries(mpirun PRIVATE sluice_base ${HWLOC_LIBRARY})
# Debuggers need these variables' types, and their names also where mpirun has been stripped.
set_property(SOURCE head/mpir.c APPEND PROPERTY COMPILE_OPTIONS -g -fno-lto)
target_link_options(mpirun PRIVATE LINKER:--export-dynamic-symbol=MPIR_*)
add_custom_command(TARGET mpirun POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink mpirun ${SLUICE_BIN}/mpiexec)

add_library(srun_guard MODULE schedulers/srun_guard/srun_guard.c)
target_compile_options(srun_guard PRIVATE -D_GNU_SOURCE -fvisibility=hidden -fno-sanitize=all)
target_link_options(srun_guard PRIVATE -fno-sanitize=all)
target_link_libraries(srun_guard PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(srun_guard PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${SLUICE_LIB}/sluice)
add_dependencies(mpirun srun_guard)

foreach(name mpirun mpiexec)
    configure_file(completion.bash ${PROJECT_BINARY_DIR}/share/bash-completion/completions/${name}
        COPYONLY)
endforeach()
