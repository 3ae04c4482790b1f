#include "live/stragglers.h"

#include <math.h>

enum { FEWEST_STEPS = 3 };

static const double LEAST_SHARE = 0.1; /* of a step */
static const double LEAST_SECONDS = 0.002;

typedef struct {
    const LiveProcess *ranks;
    int count;
    Holdup *holdups;
} Job;

/* A job that hangs. */

static bool stands_still(const LiveProcess *rank) {
    return rank->status.phase == LIVE_IDLE && rank->timing.still;
}

/* Counts hold on a GPU too, where a rank waits at its next read and not in the collective. */
static bool find_by_counts(const Job *job) {
    int64_t most = NONE;
    for (int i = 0; i < job->count; i++)
        if (stands_still(&job->ranks[i]))
            most = MAX(most, job->ranks[i].timing.collectives);
    bool differ = false;
    for (int i = 0; i < job->count; i++) {
        const LiveTiming *timing = &job->ranks[i].timing;
        if (timing->known && timing->collectives != NONE && timing->collectives < most) {
            job->holdups[i].kind = HOLDUP_ABSENT;
            differ = true;
        }
    }
    for (int i = 0; differ && i < job->count; i++)
        if (stands_still(&job->ranks[i]) && job->ranks[i].timing.collectives == most)
            job->holdups[i].kind = HOLDUP_WAITING;
    return differ;
}

static bool find_by_stacks(const Job *job) {
    bool any_waits = false;
    for (int i = 0; i < job->count; i++)
        if (stands_still(&job->ranks[i]) && *job->ranks[i].timing.collective) {
            job->holdups[i].kind = HOLDUP_WAITING;
            any_waits = true;
        }
    for (int i = 0; any_waits && i < job->count; i++) {
        const LiveProcess *rank = &job->ranks[i];
        bool is_elsewhere = rank->timing.known && !*rank->timing.collective;
        if (is_elsewhere || !live_answers(rank->status.phase))
            job->holdups[i].kind = HOLDUP_ABSENT;
    }
    return any_waits;
}

/* A job that runs. Phases alone cannot tell a slow rank from one that waits for it; clocks can. */

static bool are_comparable(const LiveProcess *a, const LiveProcess *b) {
    return a != b && *a->timing.host && text_equal(a->timing.host, b->timing.host);
}

/* The median of how long after the first of its machine it got there. */
static double lateness(const Job *job, const LiveProcess *rank, Arrival arrival) {
    double first[TIMED_STEPS];
    for (int slot = 0; slot < TIMED_STEPS; slot++)
        first[slot] = NAN;
    const Arrivals *own = rank->timing.arrivals;
    for (int i = 0; i < job->count; i++) {
        if (!are_comparable(rank, &job->ranks[i]))
            continue;
        const Arrivals *other = job->ranks[i].timing.arrivals;
        for (int slot = 0; slot < TIMED_STEPS; slot++)
            if (own[slot].step && other[slot].step == own[slot].step)
                first[slot] = fmin(first[slot], other[slot].at[arrival]);
    }
    double lags[TIMED_STEPS];
    int count = 0;
    for (int slot = 0; slot < TIMED_STEPS; slot++)
        if (!isnan(own[slot].at[arrival] - first[slot]))
            lags[count++] = own[slot].at[arrival] - first[slot];
    if (count < FEWEST_STEPS)
        return 0;
    sort_reals(lags, count);
    return lags[(count - 1) / 2];
}

/* Where it takes longest beside the quickest rank, if that explains half of its lag. */
static int slow_phase(const Job *job, const PhaseSplit *own, double behind) {
    int slowest = NONE;
    double most = behind / 2;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        for (int i = 0; i < job->count; i++) {
            const PhaseSplit *other = &job->ranks[i].timing.split;
            if (other->steps && own->phases[phase] - other->phases[phase] > most) {
                most = own->phases[phase] - other->phases[phase];
                slowest = (int)phase;
            }
        }
    return slowest;
}

static Holdup lag_of(const Job *job, const LiveProcess *rank) {
    const PhaseSplit *split = &rank->timing.split;
    double before_backward =
        fmax(lateness(job, rank, REACHED_FORWARD), lateness(job, rank, REACHED_BACKWARD));
    double behind = fmax(before_backward, lateness(job, rank, HAD_GRADIENTS));
    if (!split->steps || behind < fmax(LEAST_SHARE * split->seconds, LEAST_SECONDS))
        return (Holdup){HOLDUP_NONE, 0, NONE};
    bool is_in_backward = before_backward < behind / 2;
    return (Holdup){HOLDUP_STRAGGLER, behind,
                    is_in_backward ? PHASE_BACKWARD : slow_phase(job, split, behind)};
}

/* One that is late by much less than another waits too. */
static void find_stragglers(const Job *job) {
    double worst = 0;
    for (int i = 0; i < job->count; i++) {
        job->holdups[i] = lag_of(job, &job->ranks[i]);
        worst = fmax(worst, job->holdups[i].behind);
    }
    for (int i = 0; i < job->count; i++)
        if (job->holdups[i].behind < worst / 2)
            job->holdups[i].kind = HOLDUP_NONE;
}

Holdup *live_find_holdups(const LiveProcess *ranks, int count) {
    Job job = {ranks, count, mem_array(Holdup, count)};
    if (!find_by_counts(&job) && !find_by_stacks(&job))
        find_stragglers(&job);
    return job.holdups;
}
