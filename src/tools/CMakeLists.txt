add_executable(sluice_info sluice_info.c binary.c machine.c network.c network_report.c)
add_executable(ompi_info ompi_info.c)

set(transports self sm tcp)
foreach(transport verbs ofi)
    string(TOUPPER SLUICE_${transport} option)
    if(${option})
        list(APPEND transports ${transport})
    endif()
endforeach()
list(JOIN transports ", " transports)
list(JOIN SLUICE_ABIS ", " abis)
add_library(installation OBJECT installation.c)
target_compile_definitions(installation PRIVATE
    "INSTALLED_ABIS=\"${abis}\"" "INSTALLED_TRANSPORTS=\"${transports}\"")
target_link_libraries(installation PUBLIC sluice_core)

configure_file(sluice_info.bash ${PROJECT_BINARY_DIR}/share/bash-completion/completions/sluice_info
    COPYONLY)

foreach(command sluice_info ompi_info)
    target_link_libraries(${command} PRIVATE installation)
    set_target_properties(${command} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SLUICE_BIN})
endforeach()
