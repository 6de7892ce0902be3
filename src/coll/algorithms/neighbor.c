/* Neighbourhood collectives: one message along each edge, all at once. */
#include "coll/collective.h"

void neighbor_emit(const struct subgroup *subgroup, const struct collective *call) {
    const struct topology *topology = call->topology;
    for (int i = 0; i < topology->source_count; i++) {
        int edge = neighbor_edge_in_turn(topology, i), source = topology->sources[edge];
        if (source != MPI_PROC_NULL)
            subgroup_transfer(subgroup, STEP_RECEIVE, source, block_at(&call->out, edge));
    }
    for (int edge = 0; edge < topology->destination_count; edge++) {
        int destination = topology->destinations[edge];
        if (destination != MPI_PROC_NULL)
            subgroup_transfer(subgroup, STEP_SEND, destination, neighbor_block_for(call, edge));
    }
    schedule_wait(subgroup->schedule);
}
