# Short names for the CMake and CTest commands.
#
#   make              build into build/, which can be used in place
#   make demo         build, and run an example job
#   make test         build, and run the tests
#   make coverage     run the tests in build-coverage/, and list the lines that none reached
#   make install      copy to PREFIX, under DESTDIR if that is set
#   make bench        measure beside the other MPI libraries that are installed
#   make scale        run the models of a large host and a large cluster
#   make package      make a .deb, a relocatable tarball and a source tarball in build/packages/
#   make docs         write the manual's pages of parameters and flags from their tables
#   make clean        remove the build folder

BUILD ?= build
PREFIX ?= /opt/sluice
JOBS ?= $(shell nproc)
# Many tests mostly wait, for a time-out or a daemon.
TEST_JOBS ?= $(shell expr $(JOBS) + 2)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
BENCH_FLAGS ?=

.PHONY: all configure demo test coverage install bench scale package docs clean
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

all: configure
	cmake --build "$(BUILD)" -j $(JOBS) --target product

configure:
	@cmake/install-packages cmake/packages.txt
	@CMAKE_GENERATOR=$$(command -v ninja >/dev/null && echo Ninja || echo Unix Makefiles) \
	    cmake -S . -B "$(BUILD)" --log-level=NOTICE $(CMAKE_FLAGS)

demo: all
	"$(BUILD)/bin/mpicc" -O2 examples/demo.c -o "$(BUILD)/demo"
	"$(BUILD)/bin/mpirun" -n 2 "$(BUILD)/demo"

test: configure
	@cmake/install-packages tests/packages.txt
	cmake --build "$(BUILD)" -j $(JOBS)
	ctest --test-dir "$(BUILD)" -j $(TEST_JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

# The verbs transport is left out, because it needs a device.
coverage:
	rm -rf build-coverage
	$(MAKE) test BUILD=build-coverage CMAKE_FLAGS="-DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=Coverage"
	gcovr --filter src/ build-coverage/src

install: all
	DESTDIR="$(DESTDIR)" cmake --install "$(BUILD)" --prefix "$(PREFIX)"

bench: all
	@cmake/install-packages bench/packages.txt
	python3 bench/compare.py --prefix "$(BUILD)" --output "$(BUILD)/curves" $(BENCH_FLAGS)

scale: configure
	cmake --build "$(BUILD)" -j $(JOBS) --target tests_scale
	"$(BUILD)/tests/scale/cache_model"
	"$(BUILD)/tests/scale/scale_huge_job"
	"$(BUILD)/tests/scale/scale_chases"
	"$(BUILD)/tests/scale/network_model"

package: all
	cpack --config "$(BUILD)/CPackConfig.cmake"
	cpack --config "$(BUILD)/CPackSourceConfig.cmake"

docs: all
	python3 docs/write_parameters.py "$(BUILD)/bin/sluice_info" > "$(BUILD)/parameters.md"
	cp "$(BUILD)/parameters.md" docs/parameters.md
	python3 docs/write_flags.py "$(BUILD)/bin/mpirun" > "$(BUILD)/flags.md"
	python3 docs/write_flags.py "$(BUILD)/bin/mpirun" docs/man/mpirun.1 > "$(BUILD)/mpirun.1"
	cp "$(BUILD)/flags.md" docs/flags.md
	cp "$(BUILD)/mpirun.1" docs/man/mpirun.1

clean:
	if [ -f "$(BUILD)/CMakeCache.txt" ]; then rm -rf "$(BUILD)"; fi
