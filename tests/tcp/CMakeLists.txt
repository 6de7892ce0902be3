sluice_unit_test(auth)
sluice_unit_test(addresses)
sluice_unit_test(wire)
sluice_unit_test(records)
sluice_test_program(long_frames)
sluice_test(long_frames ${SLUICE_BIN}/mpirun -n 2 --mca btl self,tcp --mca btl_tcp_if_include lo
    ${CMAKE_CURRENT_BINARY_DIR}/long_frames)
sluice_test(long_frames_encrypted ${SLUICE_BIN}/mpirun -n 2 --mca btl self,tcp
    --mca btl_tcp_encrypt always ${CMAKE_CURRENT_BINARY_DIR}/long_frames)
sluice_test_program(talk)
sluice_test_program(stripes)
sluice_test_program(slow_peer)
sluice_test_program(cut_link)
sluice_test_program(cut_windows)
sluice_script_test(networks)
sluice_test(conformance_encrypted ${SLUICE_BIN}/mpirun -n 3 --mca btl self,tcp
    --mca btl_tcp_encrypt always ${SLUICE_BIN}/sluice_conformance)
sluice_test(conformance
    ${SLUICE_BIN}/mpirun -n 3 --mca btl self,tcp ${SLUICE_BIN}/sluice_conformance)
