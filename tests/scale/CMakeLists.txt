# Models that run the library's own code on machines larger than this one; see docs/scaling.md.

# The cache model takes the place of gcc's ThreadSanitizer, so it goes with no real sanitizer.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT SLUICE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(cache)
    sluice_script_test(cache_counts)
endif()
