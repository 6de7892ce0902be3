! Rank 1 waits for rank 0, which sleeps.
module heat
  use mpi_f08
contains
  subroutine step(rank)
    integer :: rank
    if (rank == 0) call sleep(1000)
    call MPI_Barrier(MPI_COMM_WORLD)
  end subroutine
end module

program stuck
  use heat
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call step(rank)
  call MPI_Finalize()
end program
