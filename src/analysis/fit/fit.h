/* Whether a workload fits on some devices, how far it could grow, and what would make it fit. */
#pragma once

#include "analysis/fit/usage.h"
#include "analysis/fit/workload.h"
#include "analysis/shapes/shapes.h"

/* Memory is reckoned by site. A site is a device, or else a piece of the model that is dealt out
 * to one, as a layer is. */
typedef struct {
    const Model *model;
    const Shapes *shapes;     /* of its graph with no size bound, or NULL */
    const Bindings *bindings; /* of other sizes than batch and context, or NULL */
    const int *tensor_sites;  /* by tensor */
    int site_count;
    bool deals_sites;
    const Device *devices;
    int device_count;
    Workload workload;
    bool is_training; /* a process that has gradients */
} FitQuestion;

/* A change that was planned, and fits. */
typedef struct {
    const char *flags; /* to add to the command, as in "--context 8k" */
    int64_t in_use;    /* on the fullest device */
    bool spike_fits;
} Remedy;

typedef struct {
    Usage *usages;     /* by device */
    int *site_devices; /* by site */
    bool unknown[USE_COUNT];
    bool lacks_context;   /* it matters, and none is given */
    int64_t max_context;  /* 0 if none fits; NONE if it does not matter, or a capacity is unknown */
    int64_t safe_context; /* the same with room for the spike */
    int64_t model_context;   /* that the model is made for, or NONE */
    bool is_limit_unsure;    /* a part stays unknown whatever the context */
    const DType *cache_type; /* NULL without a cache */
    int64_t batch, context;  /* as planned: those of a graph with fixed sizes win. 0 if not given */
    const char *caveat;      /* why it may not run though it fits; or NULL */
    bool lacks_remedy;       /* it does not fit, nor with any change that was tried */
    VEC(Remedy) remedies;
    Messages assumptions;
    Arena arena;
} FitAnswer;

/* Never NULL. */
FitAnswer *fit_answer(const FitQuestion *question);
void fit_answer_free(FitAnswer *answer); /* takes NULL */

/* Adds the workload's batch and context for the graph's sizes that are named as those are. An
 * encoder keeps a length that it has among `bindings`. */
void fit_bind_sizes(const Model *model, const Workload *work, Bindings *bindings);

/* The other way: sets the batch and context that the workload lacks. */
void fit_take_sizes(Workload *work, const Bindings *bindings);

/* A context to start from: 4k, or less if the model is made for less. 0 if it takes none. */
int64_t fit_usual_context(const Model *model);

/* True if the model keeps something for each token that it has seen. */
bool fit_has_cache(const Model *model);
