#include "live/timing.h"

#include "live/frame.h"

#include <math.h>

cJSON *live_timing_request(void) {
    cJSON *request = frame_request("status");
    json_add_bool(request, "timing", true);
    return request;
}

static void read_arrivals(LiveTiming *timing, const cJSON *row) {
    int64_t step;
    if (!json_to_int(cJSON_GetArrayItem(row, 0), &step) || step <= 0)
        return;
    Arrivals *arrivals = &timing->arrivals[step % TIMED_STEPS];
    arrivals->step = step;
    for (Arrival arrival = 0; arrival < ARRIVAL_COUNT; arrival++) {
        double *at = &arrivals->at[arrival];
        if (!json_to_real(cJSON_GetArrayItem(row, 1 + (int)arrival), at) || fabs(*at) > 1e12)
            *at = NAN;
    }
}

void live_timing_read(LiveTiming *timing, const cJSON *json) {
    *timing = (LiveTiming){.known = cJSON_IsObject(json),
                           .split = split_of_json(json),
                           .collectives = MAX(json_int(json, "collectives", NONE), NONE),
                           .still = cJSON_IsTrue(json_get(json, "still"))};
    timing->has_loss = json_to_real(json_get(json, "loss"), &timing->loss);
    READ_TEXT(timing, host, json);
    READ_TEXT(timing, place, json);
    READ_TEXT(timing, phase, json);
    READ_TEXT(timing, collective, json);
    const cJSON *row;
    cJSON_ArrayForEach(row, json_get(json, "arrivals")) {
        read_arrivals(timing, row);
    }
}
