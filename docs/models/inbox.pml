/* The shared-memory inbox with its sleep and wake-up: src/transport/sm/ and src/memory/doorbell.h.
 * A stamp or a count of freed slots may sit in its writer's store buffer while the writer loads a
 * flag, which is the reordering that loses wake-ups. The model assumes one thing about time: what
 * was in a store buffer when a sleeper said that it sleeps has left it by the end of the first nap.
 *
 * Every message must arrive once and in its sender's order, and nobody may sleep for ever.
 *
 * BUG 1: a sleeper takes no first nap, but sleeps until it is woken.
 * BUG 2: a sleeper does not look again after its first nap.
 * BUG 3: a sender does not check for room.
 * BUG 4: the reader does not announce room.
 * BUG 5: a sender asks for room before it says that it sleeps. */
#define SENDERS 2
#define READER SENDERS
#define MESSAGES 2
#define SLOTS 2

byte claimed, freed, stamp[SLOTS], sender_of[SLOTS], number_of[SLOTS];
bool room_is_awaited, asleep[SENDERS + 1], bell[SENDERS + 1];
byte buffered[SENDERS + 1]; /* a sender's stamp or the reader's `freed`, not yet visible */
byte overdue[SENDERS + 1];  /* for each sleeper, a bit for each of those that its nap outlasts */

inline flush(who) {
    if
    :: buffered[who] && who == READER -> freed = buffered[who]
    :: buffered[who] && who != READER -> stamp[(buffered[who] - 1) % SLOTS] = buffered[who]
    :: else
    fi;
    buffered[who] = 0;
    overdue[0] = overdue[0] & ~(1 << who);
    overdue[1] = overdue[1] & ~(1 << who);
    overdue[READER] = overdue[READER] & ~(1 << who)
}

inline ring_if_asleep(other) {
    if
    :: asleep[other] -> atomic { flush(_pid); bell[other] = bell[other] || asleep[other]; asleep[other] = false }
    :: else
    fi
}

#define waits_in_buffer(who) ((buffered[who] != 0) << who)

inline sleep_unless(news) {
    atomic {
        flush(_pid);
        asleep[_pid] = true;
        overdue[_pid] = waits_in_buffer(0) | waits_in_buffer(1) | waits_in_buffer(READER)
    }
    if
    :: (news)
    :: else ->
       if
       :: atomic { bell[_pid] -> bell[_pid] = false }
       :: BUG != 1 && !overdue[_pid] ->
          if
          :: BUG != 2 && (news)
          :: else -> atomic { bell[_pid] -> bell[_pid] = false }
          fi
       fi
    fi;
    atomic { asleep[_pid] = false; overdue[_pid] = 0 }
}

#define has_room (claimed - freed < SLOTS)

active [SENDERS] proctype sender() {
    byte sent, position;
    do
    :: sent == MESSAGES -> break
    :: atomic { sent < MESSAGES && (has_room || BUG == 3) -> flush(_pid); position = claimed; claimed++ }
       sender_of[position % SLOTS] = _pid;
       number_of[position % SLOTS] = sent;
       buffered[_pid] = position + 1;
       ring_if_asleep(READER);
       sent++
    :: else ->
       asleep[_pid] = BUG != 5;
       room_is_awaited = true;
       sleep_unless(has_room)
    od
}

#define has_arrived (stamp[consumed % SLOTS] == consumed + 1)

active proctype reader() {
    byte consumed, expected[SENDERS];
    do
    :: consumed == SENDERS * MESSAGES -> break
    :: consumed < SENDERS * MESSAGES && has_arrived ->
       assert(number_of[consumed % SLOTS] == expected[sender_of[consumed % SLOTS]]);
       expected[sender_of[consumed % SLOTS]]++;
       consumed++;
       buffered[READER] = consumed;
       if
       :: room_is_awaited && BUG != 4 ->
          atomic { flush(READER); room_is_awaited = false }
          ring_if_asleep(0);
          ring_if_asleep(1)
       :: else
       fi
    :: else -> sleep_unless(has_arrived)
    od
}

active [SENDERS + 1] proctype store_buffer() {
    byte owner = _pid - (SENDERS + 1);
end: do
    :: atomic { buffered[owner] -> flush(owner) }
    od
}
