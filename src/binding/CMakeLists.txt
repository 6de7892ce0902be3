# Each ABI's library is the core under that ABI's bindings. os/sonames.c lists the libraries.
file(GLOB shared_sources CONFIGURE_DEPENDS *.c)
file(GENERATE OUTPUT empty.c CONTENT "extern int nothing;\n")

# The calls of an observed job, which all ABIs share.
add_library(sluice_observed OBJECT ${SLUICE_GENERATED}/observed.c)
target_link_libraries(sluice_observed PRIVATE sluice_settings)
target_compile_options(sluice_observed PRIVATE -Og -g1 -fno-lto)
add_dependencies(sluice_observed generated_headers)

# sluice_library(TARGET ABI NAME VERSION SOURCE...): libNAME.so.VERSION, in the ABI's folder.
function(sluice_library target abi name version)
    add_library(${target} SHARED ${ARGN})
    target_include_directories(${target} PRIVATE ${abi} ${SLUICE_GENERATED}/${abi})
    target_link_libraries(${target} PRIVATE sluice_settings)
    add_dependencies(${target} generated_headers)
    if(abi STREQUAL standard)
        set_target_properties(${target} PROPERTIES
            OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${SLUICE_LIB})
    else()
        set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
            LIBRARY_OUTPUT_DIRECTORY ${SLUICE_LIB}/sluice/${abi})
    endif()
endfunction()

# sluice_c_library(TARGET ABI NAME VERSION)
function(sluice_c_library target abi name version)
    file(GLOB own_sources CONFIGURE_DEPENDS ${abi}/*.c)
    sluice_library(${ARGV} ${shared_sources} ${own_sources} ${SLUICE_BINDING_${abi}})
    # The bindings are most of the build's time, so only those of inner loops are optimised.
    set(plain ${SLUICE_BINDING_${abi}})
    foreach(area p2p request coll rma datatype)
        list(REMOVE_ITEM plain ${SLUICE_GENERATED}/${abi}/${area}.c)
    endforeach()
    set_property(SOURCE ${SLUICE_BINDING_${abi}} APPEND PROPERTY COMPILE_OPTIONS -g1)
    set_property(SOURCE ${plain} APPEND PROPERTY COMPILE_OPTIONS -Og -fno-lto)
    if(SLUICE_SANITIZE)
        set_property(SOURCE ${SLUICE_BINDING_${abi}} APPEND PROPERTY COMPILE_OPTIONS -O0)
    endif()
    target_link_libraries(${target} PRIVATE sluice_observed sluice_core)
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
endfunction()

# sluice_second_name(TARGET ABI NAME VERSION): an empty library that brings TARGET with it, for
# programs that know TARGET's functions by another soname.
function(sluice_second_name target abi name version)
    sluice_library(${abi}_${name} ${abi} ${name} ${version} ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    target_link_libraries(${abi}_${name} PRIVATE ${target})
    target_link_options(${abi}_${name} PRIVATE LINKER:--no-as-needed)
endfunction()

# sluice_link_names(TARGET NAME...): -lNAME finds TARGET, in TARGET's folder.
function(sluice_link_names target)
    foreach(name ${ARGN})
        add_custom_command(TARGET ${target} POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
            $<TARGET_FILE_NAME:${target}> $<TARGET_FILE_DIR:${target}>/lib${name}.so)
    endforeach()
endfunction()

# What Makefiles for Open MPI and MPICH add to their link lines. Each name works in every ABI.
set(c_link_names mpi mpich mpi++ mpicxx mpichcxx open-pal open-rte mpl opa)
set(fortran_link_names mpi_mpifh mpi_usempi mpi_usempi_ignore_tkr mpi_usempif08 mpi_f77 mpi_f90
    mpif77 mpif90 mpifort mpichfort mpichf90 fmpich)

# sluice_compiler(LANGUAGE VARIABLE COMPILER LIBRARIES PART NAME...): the wrapper, under each name.
# It links LIBRARIES for the standard ABI, and sluice_ABI_PART and sluice_ABI for another, since no
# folder on a user's link line has those names.
function(sluice_compiler language variable compiler libraries part)
    foreach(name ${ARGN})
        configure_file(compiler.sh.in ${SLUICE_BIN}/${name} @ONLY)
    endforeach()
endfunction()

sluice_c_library(mpi_abi standard mpi_abi 1)
target_include_directories(mpi_abi INTERFACE ${SLUICE_INCLUDE})
sluice_link_names(mpi_abi ${c_link_names} mpi_cxx)
sluice_compiler(C CC cc mpi_abi "" mpicc)
sluice_compiler(C++ CXX c++ mpi_abi cxx mpicxx mpic++ mpiCC)

if(openmpi IN_LIST SLUICE_ABIS)
    sluice_c_library(openmpi_mpi openmpi mpi 40)
    sluice_library(openmpi_mpi_cxx openmpi mpi_cxx 40 openmpi/cxx/library.c)
    target_link_libraries(openmpi_mpi_cxx PRIVATE openmpi_mpi)
    # When ld looks for what a site's library needs, it passes over a candidate that does not need
    # libc, and would take Open MPI's own.
    target_link_options(openmpi_mpi_cxx PRIVATE LINKER:--no-as-needed)
    sluice_link_names(openmpi_mpi ${c_link_names} sluice_openmpi)
    sluice_link_names(openmpi_mpi_cxx mpi_cxx sluice_openmpi_cxx)
endif()

if(mpich IN_LIST SLUICE_ABIS)
    sluice_c_library(mpich_mpich mpich mpich 12)
    sluice_link_names(mpich_mpich ${c_link_names} mpi_cxx sluice_mpich sluice_mpich_cxx)
    foreach(name mpi mpichcxx mpicxx)
        sluice_second_name(mpich_mpich mpich ${name} 12)
    endforeach()
endif()

if(SLUICE_FORTRAN)
    include(fortran/libraries.cmake)
endif()

add_library(audit MODULE audit/audit.c audit/link_name.c audit/static_tls.c ../os/sonames.c)
target_include_directories(audit PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(audit PRIVATE ARCHITECTURE="${CMAKE_LIBRARY_ARCHITECTURE}")
target_compile_options(audit PRIVATE
    -D_GNU_SOURCE -fvisibility=hidden -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(audit PRIVATE -nostdlib -fno-sanitize=all LINKER:--as-needed,-z,defs)
target_link_libraries(audit PRIVATE c)
set_target_properties(audit PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${SLUICE_LIB}/sluice
    INTERPROCEDURAL_OPTIMIZATION OFF)
