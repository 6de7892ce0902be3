# rpmbuild -tb sluice-VERSION.tar.gz
#
# As with Fedora's other MPIs, everything is in a folder of its own, and `module load mpi/sluice-ARCH`
# chooses it.

%bcond_without fortran
%bcond_without verbs
%bcond_without ofi
%{!?cmake_build_type: %global cmake_build_type Release}

%global home %{_libdir}/sluice
%global modules %{_datadir}/modulefiles/mpi

# The libraries have other MPIs' names but are off the loader's path, so they must satisfy no
# package's dependency.
%global __provides_exclude_from ^%{home}/.*$
%global __requires_exclude ^lib(mpi|sluice).*$
%global __requires_exclude_from ^%{home}/share/.*$
# The build itself chooses the files for link-time optimisation.
%global _lto_cflags %{nil}

Name:           sluice
Version:        0.6.1
Release:        1%{?dist}
Summary:        MPI 5.0 library and launcher
# libsodium is linked in.
License:        BSD-3-Clause AND ISC
Source0:        sluice-%{version}.tar.gz

BuildRequires:  cmake >= 3.20
BuildRequires:  elfutils-devel
BuildRequires:  gcc
BuildRequires:  hwloc-devel >= 2.1
BuildRequires:  libsodium-devel
BuildRequires:  libsodium-static
BuildRequires:  make
BuildRequires:  pmix-devel
BuildRequires:  python3 >= 3.9
%if %{with fortran}
BuildRequires:  gcc-gfortran
%endif
%if %{with verbs}
BuildRequires:  rdma-core-devel
%endif
%if %{with ofi}
BuildRequires:  libfabric-devel
%endif
Requires:       environment(modules)
# A job loads these only if it needs them.
Recommends:     elfutils-libs
Suggests:       libfabric
Suggests:       libibverbs
Suggests:       pmix

%description
Sluice is an MPI 5.0 library with its own mpirun. It runs programs that were
built for the standard MPI ABI, Open MPI, MPICH and Intel MPI.

%prep
%setup -q

%build
%{?set_build_flags}
cmake -S . -B build -DCMAKE_BUILD_TYPE=%{cmake_build_type} -DSLUICE_TESTS=OFF \
    -DSLUICE_FORTRAN=%{with fortran} -DSLUICE_VERBS=%{with verbs} -DSLUICE_OFI=%{with ofi}
cmake --build build %{?_smp_mflags} --target product

%install
DESTDIR=%{buildroot} cmake --install build --prefix %{home}
mkdir -p %{buildroot}%{modules}
ln -sr %{buildroot}%{home}/share/modulefiles/sluice/%{version} %{buildroot}%{modules}/sluice-%{_arch}

%check
%{buildroot}%{home}/bin/mpicc examples/hello.c -o hello
%{buildroot}%{home}/bin/mpirun --timeout 120 -n 2 ./hello

%files
%license LICENSE
%doc README.md
%{home}
%dir %{modules}
%{modules}/sluice-%{_arch}
