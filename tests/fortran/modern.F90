! What only mpi_f08 has: array sections, large counts, keywords and an optional ierror.
#include "form.inc"

program modern
  use binding
  implicit none
  integer :: rank, ranks, i
  call MPI_Init()
  call MPI_Comm_rank(rank=rank, comm=MPI_COMM_WORLD)
  call MPI_Comm_size(comm=MPI_COMM_WORLD, size=ranks)
  call send_sections()
  call stage_sections()
  call reduce_sections()
  call misuse_sections()
  call count_largely()
  call MPI_Finalize()
contains
  subroutine send_sections()
    type pair
      integer :: key
      real(8) :: value
    end type
    type(pair), target :: pairs(3)
    integer, asynchronous :: from(4, 5), to(10), expected(10)
    type(MPI_Request) :: requests(2)
    from = reshape([(i, i=1, 20)], shape(from))
    to = 0
    expected = 0
    expected(9:1:-2) = [2, 4, 10, 12, 18]
    call MPI_Irecv(to(9:1:-2), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
    call MPI_Isend(from(2::2, ::2), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    EXPECT(all(to == expected))

    pairs = [(pair(i + rank, 0.5), i=1, 3)]
    call MPI_Bcast(pairs%key, 3, MPI_INTEGER, 0, MPI_COMM_WORLD)
    EXPECT(all(pairs%key == [1, 2, 3]) .and. all(pairs%value == 0.5))
  end subroutine

  ! A datatype that is wider than an element cannot pick the elements out, so they are staged.
  subroutine stage_sections()
    integer, asynchronous :: to(4)
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    logical :: cancelled
    to = 0
    call MPI_Irecv(to(::2), 1, MPI_2INTEGER, 0, 0, MPI_COMM_SELF, request)
    call MPI_Send([5, 6], 1, MPI_2INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, status)
    EXPECT(all(to == [5, 0, 6, 0]) .and. status%MPI_SOURCE == 0)
    call MPI_Irecv(to(::2), 1, MPI_2INTEGER, 0, 0, MPI_COMM_SELF, request)
    call MPI_Cancel(request)
    call MPI_Wait(request, status)
    call MPI_Test_cancelled(status, cancelled)
    EXPECT(cancelled .and. all(to == [5, 0, 6, 0]))
  end subroutine

  subroutine reduce_sections()
    integer, asynchronous :: table(2, 3)
    type(MPI_Request) :: request
    table = reshape([1, -1, 2, -1, 3, -1], shape(table))
    call MPI_Iallreduce(MPI_IN_PLACE, table(1, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    EXPECT(all(table(1, :) == [1, 2, 3] * ranks) .and. all(table(2, :) == -1))

    call MPI_Allreduce_init(table(1, :), table(2, :), 3, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, &
                            MPI_INFO_NULL, request)
    do i = 1, 2
      table(1, :) = i * 10 + rank
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      EXPECT(all(table(2, :) == i * 10 + ranks - 1))
    end do
    call MPI_Request_free(request)

    call MPI_Allreduce(MPI_IN_PLACE, table(2, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    EXPECT(all(table(2, :) == (20 + ranks - 1) * ranks) .and. all(table(1, :) == 20 + rank))
  end subroutine

  subroutine misuse_sections()
    integer :: numbers(6), code, class
    type(MPI_Win) :: window
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Send(numbers(::2), 4, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, code)
    call MPI_Error_class(code, class)
    EXPECT(class == MPI_ERR_COUNT)
    call MPI_Send(numbers(::2), 2, MPI_2INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, code)
    call MPI_Error_class(code, class)
    EXPECT(class == MPI_ERR_COUNT)
    call MPI_Win_create(numbers(::2), 12_8, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, code)
    call MPI_Error_class(code, class)
    EXPECT(class == MPI_ERR_BUFFER)
  end subroutine

  subroutine count_largely()
    type(MPI_Datatype) :: huge_type
    integer(MPI_COUNT_KIND) :: bytes
    call MPI_Type_contiguous(2_8**33, MPI_REAL8, huge_type)
    call MPI_Type_size(huge_type, bytes)
    EXPECT(bytes == 2_8**36)
    call MPI_Type_free(huge_type)
  end subroutine
end program
