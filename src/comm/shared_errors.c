/* Making all members of a team return the same error, with the same sentence. */
#include "comm/comm.h"

#include "coll/coll.h"

#include <limits.h>
#include <stdio.h>

int team_share_error(struct team *team, int root, int error) {
    char sentence[MPI_MAX_ERROR_STRING] = "";
    if (error) snprintf(sentence, sizeof sentence, "%s", error_sentence(error));
    TRY(coll_bcast(team, buffer_of_bytes(&error, sizeof error), root));
    if (!error) return MPI_SUCCESS;
    TRY(coll_bcast(team, buffer_of_bytes(sentence, sizeof sentence), root));
    return error_raise(error, "%.*s", (int)sizeof sentence - 1, sentence);
}

int team_lowest(struct team *team, int value, int *lowest) {
    struct buffer out = buffer_of(lowest, 1, object_find(HANDLE_INT, OBJECT_DATATYPE));
    return coll_allreduce(team, &value, out, object_find(HANDLE_MIN, OBJECT_OP));
}

int team_agree_on_error(struct team *team, int error) {
    int first;
    TRY(team_lowest(team, error ? team->rank : INT_MAX, &first));
    return first == INT_MAX ? MPI_SUCCESS : team_share_error(team, first, error);
}
