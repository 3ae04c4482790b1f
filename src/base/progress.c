#include "base/progress.h"

/* Reads lie many calls below whoever waits for them, and most of those calls never wait. */
static _Thread_local Progress *adopted;

Progress *progress_adopt(Progress *progress) {
    Progress *before = adopted;
    adopted = progress;
    return before;
}

Progress *progress_adopted(void) {
    return adopted;
}

bool progress_check(Error *error) {
    return !adopted || !adopted->cancelled || progress_step(adopted, 0, error);
}

uint64_t progress_work(void) {
    static _Atomic uint64_t latest;
    if (!adopted)
        return 0;
    if (!adopted->work)
        atomic_compare_exchange_strong(&adopted->work, &(uint64_t){0}, ++latest);
    return adopted->work;
}
