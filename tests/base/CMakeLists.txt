sluice_unit_test(pace)
sluice_unit_test(parameters)
sluice_unit_test(series)
sluice_unit_test(rank_map)
