! A finding must name these lines, and not those of the Fortran binding.
program mismatch
    use mpi
    implicit none
    integer :: rank, error, numbers(4) = 0
    real :: reals(4)
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    if (rank == 0) call MPI_Send(numbers, 4, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
    if (rank == 1) call MPI_Recv(reals, 4, MPI_REAL, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Finalize(error)
end program
