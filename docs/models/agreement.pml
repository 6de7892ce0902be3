/* Agreement among the living: src/comm/agreement.c, with a fan-out of 2. Any ranks may die at any
 * step, also between two frames that they send, and the last frames of the dead may be read late or
 * never. Each rank learns of the deaths in the same order, at its own pace.
 *
 * All the living must decide, and alike. A decision must hold the vote of everyone whom it counts
 * as living, and no other.
 *
 * BUG 1: a rank takes a decision from one that it knows to be dead.
 * BUG 2: a parent does not ask its children after a death.
 * BUG 3: a rank that has decided answers nobody who comes later.
 * BUG 4: a vote counts in any view. */
#define RANKS 4
#define DEATHS 2
#define NONE 255
#define BIT(rank) (1 << (rank))
#define LIVES(rank) (!(dead_in[deaths] & BIT(rank)))
#define IS_UNDECIDED(rank) (LIVES(rank) && !decision[rank])
#define BOX(rank, in_view) ((rank) * (DEATHS + 1) + (BUG == 4 -> 0 : in_view))

/* A set of ranks is a bit for each. */
bool is_calm;                     /* nobody else will die */
byte deaths, dead_in[DEATHS + 1]; /* by view */
byte view[RANKS], asked_in[RANKS] = NONE, voted_in[RANKS] = NONE, parent[RANKS], children[RANKS];
byte decision[RANKS], decided_in[RANKS]; /* whose votes are in it; empty until there is one */

/* Frames that have been sent, by receiver, which may read them at any later time. */
byte voters[RANKS * (DEATHS + 1)], votes[RANKS * (DEATHS + 1)];
byte owed[RANKS]; /* those who have sent a question or a vote */
byte told[RANKS]; /* those who have sent their decision */
byte owed_at_decision[RANKS];

hidden byte other, count, own, living[RANKS];

inline enter_view(me) {
    count = 0;
    for (other : 0 .. RANKS - 1) {
        own = (other == me -> count : own);
        living[count] = other;
        count = count + !(dead_in[view[me]] & BIT(other))
    }
    parent[me] = (own -> living[(own - 1) / 2] : NONE);
    children[me] = (2 * own + 1 < count -> BIT(living[2 * own + 1]) : 0) |
                   (2 * own + 2 < count -> BIT(living[2 * own + 2]) : 0);
    for (other : 0 .. RANKS - 1) {
        owed[other] = owed[other] | (view[me] && BUG != 2 && (children[me] & BIT(other))) << me
    }
    asked_in[me] = view[me]
}

inline decide(me, value, in_view) {
    for (other : 0 .. RANKS - 1) {
        assert(!LIVES(other) || !decision[other] || decision[other] == value)
    }
    assert(value == ((BIT(RANKS) - 1) & ~dead_in[in_view]));
    decision[me] = value;
    decided_in[me] = in_view;
    owed_at_decision[me] = (BUG == 3 -> owed[me] : 0)
}

inline vote(me) {
    voted_in[me] = view[me];
    own = BIT(me) | votes[BOX(me, view[me])];
    if
    :: parent[me] == NONE -> decide(me, own, view[me])
    :: else ->
        votes[BOX(parent[me], view[me])] = votes[BOX(parent[me], view[me])] | own;
        voters[BOX(parent[me], view[me])] = voters[BOX(parent[me], view[me])] | BIT(me);
        owed[parent[me]] = owed[parent[me]] | BIT(me)
    fi
}

#define MAY_TAKE(me, from) (IS_UNDECIDED(me) && (told[me] & BIT(from)) && \
    decided_in[from] <= view[me] && (BUG == 1 || !(dead_in[view[me]] & BIT(from))))
#define MUST_ANSWER(me, to) (LIVES(me) && decision[me] && !(told[to] & BIT(me)) && \
    ((BUG == 3 -> owed_at_decision[me] : owed[me]) & BIT(to)))
#define STEPS_WITH(peer) \
    :: d_step { MAY_TAKE(me, peer) -> decide(me, decision[peer], decided_in[peer]) } \
    :: d_step { MUST_ANSWER(me, peer) -> told[peer] = told[peer] | BIT(me) }

active [RANKS] proctype rank() {
    byte me = _pid;
end:
    do
    :: d_step { IS_UNDECIDED(me) && view[me] < deaths -> view[me]++ }
    :: d_step { IS_UNDECIDED(me) && asked_in[me] != view[me] -> enter_view(me) }
    :: d_step { IS_UNDECIDED(me) && asked_in[me] == view[me] && voted_in[me] != view[me] &&
                !(children[me] & ~voters[BOX(me, view[me])]) -> vote(me) }
    STEPS_WITH(0) STEPS_WITH(1) STEPS_WITH(2) STEPS_WITH(3)
    :: d_step { LIVES(me) && deaths < DEATHS && !is_calm ->
        dead_in[deaths + 1] = dead_in[deaths] | BIT(me);
        deaths++
    }
    od
}

/* A further death could end a hang, so the deaths may stop at any time. */
active proctype judge() {
    byte each;
    is_calm = true;
    timeout;
    for (each : 0 .. RANKS - 1) {
        assert(!IS_UNDECIDED(each))
    }
}
