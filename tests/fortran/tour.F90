! One program for every form and ABI. It visits each thing that Fortran passes differently from C.
#include "form.inc"

module visits
  use binding
  use, intrinsic :: iso_c_binding
  implicit none
  integer :: rank, ranks, ierror, deletions = 0, heard = 0
contains
  subroutine exchange_messages()
    HANDLE(MPI_Request) :: requests(2)
    STATUS :: ONE_STATUS(status), STATUSES(statuses, 2)
    integer, asynchronous :: received
    integer :: previous, which, count
    previous = modulo(rank - 1, ranks)
    requests(1) = MPI_REQUEST_NULL
    call MPI_Irecv(received, 1, MPI_INTEGER, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Send(rank, 1, MPI_INTEGER, modulo(rank + 1, ranks), 7, MPI_COMM_WORLD, ierror)
    call MPI_Waitany(2, requests, which, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    EXPECT(which == 2 .and. requests(2) == MPI_REQUEST_NULL .and. count == 1)
    EXPECT(received == previous .and. FIELD(status, MPI_SOURCE) == previous)
    call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, ierror)
    EXPECT(which == MPI_UNDEFINED)

    call MPI_Isend(rank, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, requests(1), ierror)
    call MPI_Irecv(received, 1, MPI_INTEGER, 0, MPI_ANY_TAG, MPI_COMM_SELF, requests(2), ierror)
    call MPI_Waitall(2, requests, statuses, ierror)
    status = STATUS_AT(statuses, 2)
    EXPECT(FIELD(status, MPI_TAG) == 9)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    EXPECT(ierror == MPI_SUCCESS .and. FIELD(MPI_STATUS_IGNORE, MPI_TAG) == 0)
  end subroutine

  subroutine multiply(in, inout, count, datatype)
#if FORM == 8
    type(c_ptr), value :: in, inout
    integer, pointer :: left, right
#else
    integer :: in, inout
#endif
    integer :: count
    HANDLE(MPI_Datatype) :: datatype
    EXPECT(datatype == MPI_INTEGER .and. count == 1)
#if FORM == 8
    call c_f_pointer(in, left)
    call c_f_pointer(inout, right)
    right = left * right
#else
    inout = in * inout
#endif
  end subroutine

  subroutine use_special_addresses()
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Datatype) :: absolute
    integer(MPI_ADDRESS_KIND) :: address(1)
    integer, volatile :: number
    number = rank + 1
    call MPI_Op_create(multiply, .true., op, ierror)
    call MPI_Allreduce(MPI_IN_PLACE, number, 1, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
    call MPI_Op_free(op, ierror)
    EXPECT(number == 6 .and. op == MPI_OP_NULL)

    number = rank + 40
    call MPI_Get_address(number, address(1), ierror)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
    call MPI_Type_commit(absolute, ierror)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 2, MPI_COMM_WORLD, ierror)
    call MPI_Type_free(absolute, ierror)
    EXPECT(number == 42)
  end subroutine

  subroutine pass_strings_and_logicals()
    HANDLE(MPI_Info) :: info
    HANDLE(MPI_Comm) :: ring
    character(len=MPI_MAX_OBJECT_NAME) :: text
    logical :: found, periods(1)
    integer :: length, dims(1), coords(1)
    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, "  key ", " two words  ", ierror)
    text = repeat("x", len(text))
    call MPI_Info_get(info, "key", len(text), text, found, ierror)
    EXPECT(found .and. text == "two words")
    call MPI_Info_get(info, "other", len(text), text, found, ierror)
    EXPECT(.not. found .and. text == "two words")
    call MPI_Info_free(info, ierror)

    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring, ierror)
    call MPI_Cart_get(ring, 1, dims, periods, coords, ierror)
    EXPECT(periods(1) .and. coords(1) == rank)
    call MPI_Comm_set_name(ring, " ring ", ierror)
    call MPI_Comm_get_name(ring, text, length, ierror)
    EXPECT(text == " ring" .and. length == 5)
    call MPI_Comm_free(ring, ierror)
  end subroutine

  subroutine count_deletion(comm, keyval, value, state, result)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, result
    integer(MPI_ADDRESS_KIND) :: value, state
    EXPECT(comm /= MPI_COMM_NULL .and. value == 2_8**40 .and. state == 5)
    deletions = deletions + 1
    result = MPI_SUCCESS
  end subroutine

  subroutine hear(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code, result
    call MPI_Error_class(code, heard, result)
  end subroutine

  subroutine call_back()
    HANDLE(MPI_Comm) :: first, second
    HANDLE(MPI_Errhandler) :: handler
    integer(MPI_ADDRESS_KIND) :: value
    integer :: keyval
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
    EXPECT(found .and. value >= 32767 .and. value <= huge(keyval))
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, keyval, 5_8, ierror)
    call MPI_Comm_dup(MPI_COMM_WORLD, first, ierror)
    call MPI_Comm_set_attr(first, keyval, 2_8**40, ierror)
    call MPI_Comm_dup(first, second, ierror)
    call MPI_Comm_get_attr(second, keyval, value, found, ierror)
    EXPECT(found .and. value == 2_8**40)

    call MPI_Comm_create_errhandler(hear, handler, ierror)
    call MPI_Comm_set_errhandler(first, handler, ierror)
    call MPI_Bcast(keyval, 1, MPI_INTEGER, ranks, first, ierror)
    EXPECT(heard == MPI_ERR_ROOT .and. ierror /= MPI_SUCCESS)
    call MPI_Errhandler_free(handler, ierror)
    call MPI_Comm_free(first, ierror)
    call MPI_Comm_free(second, ierror)
    EXPECT(deletions == 2)
  end subroutine

#if FORM != 8
  subroutine count_old_deletion(comm, keyval, value, state, result)
    integer :: comm, keyval, value, state, result
    EXPECT(value == -7 .and. state == -5)
    deletions = deletions + 1
    result = MPI_SUCCESS
  end subroutine

  subroutine keep_narrow_attributes()
    integer :: first, second, keyval, value
    logical :: found
    deletions = 0
    call MPI_Keyval_create(MPI_DUP_FN, count_old_deletion, keyval, -5, ierror)
    call MPI_Comm_dup(MPI_COMM_SELF, first, ierror)
    call MPI_Attr_put(first, keyval, -7, ierror)
    call MPI_Comm_dup(first, second, ierror)
    call MPI_Attr_get(second, keyval, value, found, ierror)
    call MPI_Comm_free(first, ierror)
    call MPI_Comm_free(second, ierror)
    EXPECT(found .and. value == -7 .and. deletions == 2)
    call MPI_Attr_get(MPI_COMM_WORLD, MPI_IO, value, found, ierror)
    EXPECT(found .and. value == MPI_ANY_SOURCE)
  end subroutine
#endif

  ! Each callback of the generalized request appends a digit to its state.
  subroutine on_cancel(state, complete, result)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: result
    state = state * 10 + merge(0, 1, complete)
    result = MPI_SUCCESS
  end subroutine

  subroutine on_query(state, status, result)
    integer(MPI_ADDRESS_KIND) :: state
    STATUS :: ONE_STATUS(status)
    integer :: result
    state = state * 10 + 2
    FIELD(status, MPI_TAG) = 8
    call MPI_Status_set_elements(status, MPI_INTEGER, 3, result)
  end subroutine

  subroutine on_free(state, result)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: result
    state = state * 10 + 3
    result = MPI_SUCCESS
  end subroutine

  subroutine generalize_request()
    HANDLE(MPI_Request) :: request
    STATUS :: ONE_STATUS(status)
    integer(MPI_ADDRESS_KIND), volatile :: state
    integer :: count
    state = 0
    call MPI_Grequest_start(on_query, on_free, on_cancel, state, request, ierror)
    call MPI_Cancel(request, ierror)
    call MPI_Grequest_complete(request, ierror)
    call MPI_Wait(request, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    EXPECT(state == 123 .and. count == 3 .and. FIELD(status, MPI_TAG) == 8)
  end subroutine

  subroutine add_state(user, datatype, count, file, position, state, result)
#if FORM == 8
    type(c_ptr), value :: user, file
    integer, pointer :: from, to
#else
    integer :: user, file
#endif
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, result
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    EXPECT(datatype == MPI_INTEGER .and. count == 1 .and. position == 0)
#if FORM == 8
    call c_f_pointer(user, from)
    call c_f_pointer(file, to)
    to = from + int(state)
#else
    file = user + int(state)
#endif
    result = MPI_SUCCESS
  end subroutine

  subroutine give_extent(datatype, extent, state, result)
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: result
    EXPECT(datatype == MPI_INTEGER .and. state == 100)
    extent = 4
    result = MPI_SUCCESS
  end subroutine

  subroutine convert_in_file()
    HANDLE(MPI_File) :: file
    integer :: number
#if FORM == 90
    external :: MPI_CONVERSION_FN_NULL ! MPICH's module lacks it
#endif
    call MPI_Register_datarep("raised", MPI_CONVERSION_FN_NULL, add_state, give_extent, 100_8, ierror)
    call MPI_File_open(MPI_COMM_WORLD, "raised.data", &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &
                       file, ierror)
    call MPI_File_set_view(file, 4_8 * rank, MPI_INTEGER, MPI_INTEGER, "raised", MPI_INFO_NULL, ierror)
    call MPI_File_write_at(file, 0_8, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call MPI_File_read_at(file, 0_8, number, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    EXPECT(ierror == MPI_SUCCESS .and. number == rank + 100)
    call MPI_File_close(file, ierror)
  end subroutine

  ! The lengths of the arrays of datatypes come from the communicator.
  subroutine visit_neighbors()
    HANDLE(MPI_Comm) :: star
    HANDLE(MPI_Datatype) :: types(3)
    integer :: sources, destinations, sent(3), received(3)
    logical :: weighted
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [0], MPI_UNWEIGHTED, merge(3, 0, rank == 0), &
                                        [0, 1, 2], MPI_UNWEIGHTED, MPI_INFO_NULL, .false., star, ierror)
    call MPI_Dist_graph_neighbors_count(star, sources, destinations, weighted, ierror)
    EXPECT(.not. weighted)
    types = MPI_INTEGER
    sent = [1, 2, 3] + 10 * rank
    call MPI_Neighbor_alltoallw(sent, [1, 1, 1], [0_8, 4_8, 8_8], types, received, [1], [0_8], types, &
                                star, ierror)
    EXPECT(received(1) == rank + 1)
    call MPI_Alltoallw(sent, [1, 1, 1], [0, 4, 8], types, received, [1, 1, 1], [0, 4, 8], types, star, &
                       ierror)
    EXPECT(all(received == [1, 11, 21] + rank))
    call MPI_Comm_free(star, ierror)
  end subroutine

  ! Each child tells its parents its arguments, in brackets.
  subroutine answer_parents(parents)
    HANDLE(MPI_Comm) :: parents
    character(len=20) :: text, word
    integer :: i, length
    text = ""
    do i = 1, command_argument_count()
      call get_command_argument(i, word, length)
      text = trim(text)//"["//word(:length)//"]"
    end do
    call MPI_Send(text, len(text), MPI_CHARACTER, 0, 0, parents, ierror)
    call MPI_Comm_disconnect(parents, ierror)
    call MPI_Finalize(ierror)
    stop
  end subroutine

  subroutine expect_arguments(children, child, expected)
    HANDLE(MPI_Comm) :: children
    integer :: child
    character(len=*) :: expected
    character(len=20) :: text
    call MPI_Recv(text, len(text), MPI_CHARACTER, child, 0, children, MPI_STATUS_IGNORE, ierror)
    EXPECT(text == expected)
  end subroutine

  subroutine spawn_with_arguments()
    HANDLE(MPI_Comm) :: children
    character(len=500) :: commands(2)
    character(len=6) :: arguments(2, 3)
    integer :: codes(2)
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments(1, :) = ["a b   ", " c    ", "      "]
    arguments(2, :) = ["filled", "      ", "unseen"]
    codes = -1
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_SELF, children, codes, ierror)
    EXPECT(all(codes == MPI_SUCCESS))
    call expect_arguments(children, 0, "[a b][c]")
    call expect_arguments(children, 1, "[filled]")
    call MPI_Comm_disconnect(children, ierror)
    call MPI_Comm_spawn(commands(1), arguments(1, :), 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, &
                        MPI_ERRCODES_IGNORE, ierror)
    call expect_arguments(children, 0, "[a b][c]")
    call MPI_Comm_disconnect(children, ierror)
    call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, &
                        MPI_ERRCODES_IGNORE, ierror)
    call expect_arguments(children, 0, "")
    call MPI_Comm_disconnect(children, ierror)
  end subroutine

  subroutine measure_types()
    HANDLE(MPI_Datatype) :: datatype
    class(*), allocatable :: anything
    integer :: bytes
    call MPI_Type_create_f90_real(15, MPI_UNDEFINED, datatype, ierror)
    call MPI_Type_size(datatype, bytes, ierror)
    EXPECT(bytes == 8)
    allocate (anything, source=datatype)
    EXPECT(storage_size(anything) == 32)
#if FORM != 77
    call MPI_Sizeof([1_2], bytes, ierror)
    EXPECT(bytes == 2)
#endif
  end subroutine
end module

program tour
  use visits
  implicit none
  HANDLE(MPI_Comm) :: parents
  call MPI_Init(ierror)
  call MPI_Comm_get_parent(parents, ierror)
  if (parents /= MPI_COMM_NULL) call answer_parents(parents)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call exchange_messages()
  call use_special_addresses()
  call pass_strings_and_logicals()
  call call_back()
#if FORM != 8
  call keep_narrow_attributes()
#endif
  call generalize_request()
  call convert_in_file()
  call visit_neighbors()
  if (rank == 0) call spawn_with_arguments()
  call measure_types()
  EXPECT(MPI_Wtick() > 0 .and. MPI_Wtick() < 1)
  call MPI_Finalize(ierror)
  if (rank == 0) print "(a)", "passed"
end program
