/* mpirun --write-profile, which observe/gathered.h describes. */
#include "observe/gathered.h"

#include "mpirun/report/profile/clocks.h"
#include "mpirun/report/profile/profile.h"
#include "mpirun/report/profile/records.h"

#include <stdio.h>
#include <stdlib.h>

static void take_rank(int rank, struct gathered_rank *gathered) {
    if (gathered->host < 0 || gathered->host > rank) die_garbled();
    gathered->host_name[sizeof gathered->host_name - 1] = '\0';
    gathered->program[sizeof gathered->program - 1] = '\0';
    records_add(0, rank, gathered->host, text_copy(gathered->host_name),
                text_copy(gathered->program));
    if (gathered->round_trip)
        clocks_set(gathered->host, gathered->clock_offset, gathered->round_trip);
    char *record = allocate(gathered->record_size, 1);
    if (fread(record, gathered->record_size, 1, stdin) != 1) die_garbled();
    records_receive(&(struct control_message){.rank = rank},
                    (struct reader){record, gathered->record_size});
    free(record);
}

int profile_write_gathered(char **words) {
    profile_wish(*words[0] == '1', words[1], words[2]);
    records_command = words[3];
    struct gathered_rank gathered = {0};
    for (int rank = 0; fread(&gathered, sizeof gathered, 1, stdin) == 1; rank++)
        take_rank(rank, &gathered);
    if (record_count != gathered.rank_count) die_garbled();
    return !profile_finish();
}
