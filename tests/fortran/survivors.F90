! Rank 0 leaves without finalizing, and the others go on without it.
#include "form.inc"

program survivors
  use binding
  implicit none
  HANDLE(MPI_Comm) :: living
  integer :: rank, ranks, flag, code, class, ierror
  logical :: is_revoked
  call MPI_Init(ierror)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  if (rank == 0) stop
  flag = 4 + rank
  call MPIX_Comm_agree(MPI_COMM_WORLD, flag, code)
  call MPI_Error_class(code, class, ierror)
  EXPECT(class == MPIX_ERR_PROC_FAILED .and. flag == 4)
  call MPIX_Comm_revoke(MPI_COMM_WORLD, ierror)
  call MPIX_Comm_is_revoked(MPI_COMM_WORLD, is_revoked, ierror)
  EXPECT(is_revoked)
  call MPIX_Comm_shrink(MPI_COMM_WORLD, living, ierror)
  call MPI_Comm_size(living, ranks, ierror)
  EXPECT(ranks == 2)
  call MPI_Finalize(ierror)
  print *, "survived"
end program
