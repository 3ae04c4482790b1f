#include "analysis/fit/balance.h"

enum { HALVINGS = 60 };

typedef struct {
    const Burden *burdens;
    int count;
    const int64_t *rooms;
    int device_count;
    int *placed;
} Balance;

static double allowance(const Balance *balance, int device, double share) {
    return share * (double)balance->rooms[device];
}

/* Fills each device in turn to this share of its room. False if the last one runs over. */
static bool fill(const Balance *balance, double share) {
    int device = 0;
    int last = balance->device_count - 1;
    Burden sum = {0};
    for (int i = 0; i < balance->count; i++) {
        Burden own = balance->burdens[i];
        sum = (Burden){sum.held + own.held, MAX(sum.passing, own.passing)};
        while (device < last && sum.held + sum.passing > allowance(balance, device, share)) {
            device++;
            sum = own;
        }
        balance->placed[i] = device;
    }
    return sum.held + sum.passing <= allowance(balance, device, share);
}

static double least_share(const Balance *balance) {
    double low = 0;
    double high = 1;
    for (int i = 0; i < HALVINGS && !fill(balance, high); i++)
        high *= 2;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        if (fill(balance, middle))
            high = middle;
        else
            low = middle;
    }
    return high;
}

void balance(const Burden *burdens, int count, const int64_t *rooms, int device_count,
             int *placed) {
    Balance state = {burdens, count, rooms, device_count, placed};
    memset(placed, 0, count * sizeof *placed);
    if (device_count > 1)
        fill(&state, least_share(&state));
}
