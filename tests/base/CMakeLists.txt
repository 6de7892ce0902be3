sluice_unit_test(pace)
sluice_unit_test(parameters)
