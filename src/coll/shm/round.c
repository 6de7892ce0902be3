/* The parts of a round that wait or fail. */
#include "coll/shm/round.h"

#include "coll/shm/overflow.h"
#include "config/parameters.h"
#include "observe/wait_account.h"
#include "p2p/channel.h"
#include "p2p/p2p.h"

_Static_assert(COLL_KIND_COUNT <= 1 << SHM_KIND_BITS, "kinds fit their bits of a flag");

/* Long enough that members who merely take turns on the CPUs do not give up on each other. */
static const int64_t PATIENCE_NS = 40000000;

static ALWAYS_INLINE bool has_come(const struct shm_wait *wait) {
    /* Acquires what the member did before shm_set_flag() or shm_finish(). */
    uint64_t value = atomic_load_explicit(wait->word, memory_order_acquire);
    return value >= wait->lowest && value <= wait->highest;
}

static bool has_succeeded(const struct shm_group *shm) {
    const struct shm_wait *wait = &shm->wait;
    if (wait->kind == SHM_TRANSFER) return wait->request->state != REQUEST_PENDING;
    if (has_come(wait)) return true;
    if (wait->kind == SHM_FLAG) return shm_overflow_has_come(shm, wait->member, wait->lowest);
    return wait->kind == SHM_ACK_FOR_A_WHILE && shm->is_impatient;
}

/* The member's number, or -1. It orders nothing, since it leads only to an error. */
static int abandoned_by(const struct shm_group *shm) {
    return atomic_load_explicit(&shm->header->abandoned_by, memory_order_relaxed) - 1;
}

static bool wait_is_over(void *shm) {
    return has_succeeded(shm) || abandoned_by(shm) >= 0;
}

static void describe_wait(void *subject, struct wait_account *account) {
    const struct shm_group *shm = subject;
    const struct shm_wait *wait = &shm->wait;
    if (wait->kind == SHM_TRANSFER) {
        wait->request->kind->describe(wait->request, account);
        return;
    }
    if (wait->kind == SHM_ACK_FOR_A_WHILE) account_add_outside(account); /* the timer ends it */
    account_add_peer(account, shm_peer_number(shm, wait->member));
    account_add_text(account, "for rank %d, %s", shm->members[wait->member].rank, shm->team->name);
}

/* Where all hear of a loss, only the awaited member counts, so that a collective in which the dead
 * had done their part succeeds. Otherwise that member may wait for a lost one and never know. */
static int check_members(void *subject) {
    const struct shm_group *shm = subject;
    if (likely(!team_channel(shm->team)->knows_faults)) return MPI_SUCCESS;
    if (parameters.mpi_ft_enable || shm->team->fault) {
        if (shm->wait.kind == SHM_TRANSFER) return MPI_SUCCESS; /* it ends by itself */
        TRY(p2p_check_team(shm->team));
        return p2p_check_peer(shm_peer_number(shm, shm->wait.member));
    }
    for (int member = 0; member < shm->size; member++)
        TRY(p2p_check_peer(shm_peer_number(shm, member)));
    return MPI_SUCCESS;
}

const struct wait_kind SHM_WAIT = {wait_is_over, describe_wait, check_members};

/* This takes the place of `asleep` in the protocol of memory/doorbell.h. */
void shm_ask_to_be_woken(const struct shm_group *shm) {
    if (shm->wait.kind != SHM_ACK && shm->wait.kind != SHM_ACK_FOR_A_WHILE) return;
    _Atomic uint64_t *awaited = &shm->header->awaited_round;
    uint64_t seen = atomic_load_explicit(awaited, memory_order_relaxed), number = shm->wait.lowest;
    while (seen < number && !atomic_compare_exchange_weak(awaited, &seen, number)) continue;
}

static void lose_patience(struct timer *timer) {
    container_of(timer, struct shm_group, patience)->is_impatient = true;
}

NOINLINE int shm_wait(struct shm_group *shm, const struct shm_wait *wait) {
    shm->wait = *wait;
    if (wait->kind == SHM_ACK_FOR_A_WHILE && !timer_is_running(&shm->patience)) {
        shm->patience.fire = lose_patience;
        timer_start(shm->engine, &shm->patience, PATIENCE_NS);
    }
    if (shm->may_block) shm_ask_to_be_woken(shm);
    int error = shm->may_block ? wait_until(shm->engine, &SHM_WAIT, shm) : check_members(shm);
    if (has_succeeded(shm)) return MPI_SUCCESS;
    if (!error && abandoned_by(shm) >= 0) error = shm_refuse(shm);
    return error ? shm_abandon(shm, error) : SHM_AGAIN;
}

static ALWAYS_INLINE bool yield_once(const struct shm_group *shm, const struct shm_wait *wait) {
    wait_yield_first(shm->engine);
    return has_come(wait);
}

static NOINLINE int await_flag_at_length(struct shm_group *shm, int member,
                                         const struct shm_slot *slot, uint64_t flag) {
    struct shm_wait wait = {SHM_FLAG, member, &slot->flag, flag, flag, NULL};
    return shm->may_spin && yield_once(shm, &wait) ? MPI_SUCCESS : shm_wait(shm, &wait);
}

int shm_await_flag(struct shm_group *shm, int member, const struct shm_slot *slot, uint64_t flag) {
    if (likely(shm->may_spin) && shm_spin_for_flag(shm, slot, flag)) return MPI_SUCCESS;
    return await_flag_at_length(shm, member, slot, flag);
}

static ALWAYS_INLINE bool ack_has_come(void *wait) {
    return has_come(wait);
}

static int await_ack(struct shm_group *shm, int member, uint64_t number, bool may_give_up) {
    struct shm_wait wait = {may_give_up ? SHM_ACK_FOR_A_WHILE : SHM_ACK,
                            member,
                            &shm->members[member].ack->round,
                            number,
                            UINT64_MAX,
                            NULL};
    if (shm->may_spin && (wait_briefly(shm->engine, ack_has_come, &wait) || yield_once(shm, &wait)))
        return MPI_SUCCESS;
    return shm_wait(shm, &wait);
}

static uint64_t read_ack(const struct shm_ack *ack) {
    /* Acquires the member's reads of the rounds that it has finished. */
    return atomic_load_explicit(&ack->round, memory_order_acquire);
}

/* Only this member's own readers count, so an ack has few readers too. A flat group keeps no
 * account of them. A writer does not wait again for a member that has not moved since it gave up.
 */
static int collect_acks(struct shm_group *shm, uint64_t number, bool may_give_up) {
    uint64_t slowest = shm->round, lent_to_all = shm->is_flat ? UINT64_MAX : shm->lent_to_all;
    for (int member = 0; member < shm->size; member++) {
        const struct shm_member *reader = &shm->members[member];
        uint64_t lent = reader->lent > lent_to_all ? reader->lent : lent_to_all;
        if (lent <= shm->finished || member == shm->rank) continue;
        uint64_t needed = lent < number ? lent : number, reached = read_ack(reader->ack);
        if (reached < needed &&
            !(may_give_up && reader->ack == shm->laggard && reached == shm->laggard_round)) {
            TRY(await_ack(shm, member, needed, may_give_up));
            reached = read_ack(reader->ack);
        }
        if (reached < needed) {
            shm->laggard = reader->ack;
            shm->laggard_round = reached;
            return MPI_SUCCESS;
        }
        if (reached < lent && reached < slowest) slowest = reached;
    }
    shm->finished = slowest;
    return MPI_SUCCESS;
}

int shm_await_acks(struct shm_group *shm, uint64_t number, bool may_give_up) {
    int error = collect_acks(shm, number, may_give_up);
    if (may_give_up && error != SHM_AGAIN) {
        timer_stop(&shm->patience);
        shm->is_impatient = false;
    }
    return error;
}

void shm_wake(const struct shm_group *shm, const int *members, int count) {
    struct doorbell_batch batch;
    batch.count = 0;
    for (int i = 0; i < count; i++) {
        int member = members ? members[i] : i;
        if (member != shm->rank) doorbell_batch_add(&batch, shm->members[member].doorbell);
    }
    doorbell_batch_ring(&batch);
}

int shm_abandon(struct shm_group *shm, int error) {
    shm->has_failed = true;
    shm->has_small_rounds = false;
    if (error_halts(error)) {
        p2p_halt(shm->team, error);
        shm_cancel_overflows(shm);
        return error;
    }
    int nobody = 0;
    atomic_compare_exchange_strong(&shm->header->abandoned_by, &nobody, shm->rank + 1);
    shm_wake(shm, NULL, shm->size);
    shm_cancel_transfers(shm);
    return error;
}

int shm_refuse(const struct shm_group *shm) {
    TRY(p2p_check_team(shm->team));
    TRY(check_members((void *)shm));
    return error_raise(MPI_ERR_PROC_ABORTED,
                       "rank %d could not finish a collective on %s, so the ranks are out of step; "
                       "see that rank's error, and go on with another communicator",
                       shm->members[abandoned_by(shm)].rank, team_label(shm->team));
}
