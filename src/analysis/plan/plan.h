/* How a model would run on its devices, and what it needs there. It covers the main graph, where
 * a subgraph runs as part of its op. Without a graph it has weights by device. Its memory is that
 * of one run of the graph, unless a workload is asked about: then analysis/fit reckons it. */
#pragma once

#include "analysis/fit/fit.h"
#include "analysis/shapes/cost.h"

typedef struct {
    char *const *places;     /* "GLOB=DEVICE"; where several match, the last wins */
    char *const *capacities; /* "DEVICE=SIZE" or "NxSIZE" */
    int place_count, capacity_count;
    Workload workload;
    const Bindings *bindings; /* that the shapes were inferred with, or NULL */
} PlanOptions;

typedef struct {
    const char *name;
    Usage usage;      /* the activations at their peak */
    int64_t capacity; /* or NONE */
    const char *capacity_source;
    int64_t recorded_use;  /* what the source says is in use, or NONE */
    int64_t measured_peak; /* likewise */
    bool lower_bound;
} PlanDevice;

/* Ops that run on one device without waiting for another, which reports print as a "chunk".
 * Segments depend on earlier ones only. */
typedef struct {
    int device, layer_count, stage;
    IntVec ops; /* by layer, then in execution order */
    IntVec predecessors, dependents;
    bool makes_output, needs_fence;
    bool lower_bound;
    int64_t bytes_in; /* from other devices */
} PlanSegment;

/* A value that passes between modules. A port counts the values that enter, or leave, its module.
 * The module is NONE for the graph's own inputs and outputs. */
typedef struct {
    int value, from, from_port, to, to_port;
} Connection;

typedef struct {
    int value, from, to; /* devices */
    int op;              /* the first that needs it there */
    int64_t bytes;
    bool lower_bound;
} Transfer;

typedef struct {
    const Model *model;
    const Shapes *shapes;
    Arena arena;
    Workload workload;
    FitAnswer *answer;  /* NULL unless a workload is asked about */
    Shapes *own_shapes; /* then, with a graph, these two have its batch and context */
    Costs *own_costs;
    bool unknown[USE_COUNT]; /* on every device */
    int64_t reserve;         /* on each accelerator, where there is no answer */
    bool has_gradients;      /* as a process reported them */
    Messages spread;         /* the places that were chosen, if capacities were given without any */
    VEC(PlanDevice) devices;
    VEC(PlanSegment) segments;
    VEC(Connection) connections;
    VEC(Transfer) transfers;
    int *tensor_devices, *op_devices, *value_devices;
    int *op_segments, *op_layers;
    int stage_count;
} Plan;

/* `shapes` is NULL without a graph. Fails on an option that is malformed or names nothing. */
Plan *plan_new(const Model *model, const Shapes *shapes, const PlanOptions *options, Error *error);
void plan_free(Plan *plan);

static inline int64_t plan_device_use(const PlanDevice *device) {
    return usage_total(&device->usage);
}

static inline bool plan_device_overflows(const PlanDevice *device) {
    return device->capacity != NONE && plan_device_use(device) > device->capacity;
}

bool plan_fits(const Plan *plan);

/* The sums over all devices. The capacity is NONE unless each has one. */
PlanDevice plan_all_devices(const Plan *plan);

/* For plan.c. */
bool plan_place(Plan *plan, const PlanOptions *options, Error *error);
bool plan_is_of_training(const Model *model);
void plan_measure_held(Plan *plan);
void plan_measure_activations(Plan *plan); /* with a workload, only the transfers */
