/* What the files of this folder share. A Fit is made once, and holds the model in a form that is
 * quick to go over. A Reckoning is one pass over it, of which a search takes dozens. */
#pragma once

#include "analysis/fit/fit.h"
#include "architecture/blueprint/blueprint.h"
#include "architecture/names/roles.h"

enum { F32_BYTES = 4 };

/* How tensor parallelism cuts a weight. */
typedef enum {
    CUT_NOT,
    CUT_OUTPUTS,
    CUT_INPUTS, /* its bias stays whole */
    CUT_BY_KV_HEADS,
    CUT_FUSED_QKV,
    CUT_VOCABULARY,
} Cut;

/* Tensors that are alike, side by side: one, or the same weight of all a layer's experts. */
typedef struct {
    int tensor; /* the first */
    int64_t count;
    int site;
    int tied_site; /* of the tensor whose storage it shares, or NONE */
    int layer;     /* the module of its layer, or NONE */
    int number;    /* of that layer */
    Slot slot;
    Cut cut;
    bool is_floating, is_quantized;
    bool is_learned; /* a parameter that is not frozen */
    bool is_routed;
    int64_t elements, bytes; /* of one tensor, as stored */

    /* Of a linear layer's weight; 0 otherwise. Stacked experts are several matrices. */
    int64_t matrices, outputs, inputs;
} Stock;

typedef struct {
    FitQuestion question;
    Blueprint *blueprint;
    const BlueprintStack *main; /* or NULL */
    bool is_gguf;
    bool generates;   /* token by token, with a cache that its course does not hold */
    bool lacks_cache; /* a decoder, of which a recorded pass is all that is planned */
    VEC(Stock) stocks;
    int *tensor_stocks;       /* by tensor, or NONE */
    int *module_layers;       /* by module: that of the layer that it is in, or NONE */
    bool has_head;            /* apart from the embedding */
    bool has_stacked_experts; /* in a checkpoint of transformers */
    bool has_unsized;
    int64_t saved_state;   /* bytes of an optimizer's, which are left out */
    struct Course *course; /* or NULL */
    Error no_course;       /* why not */
    Arena arena;
} Fit;

/* What a site needs. */
typedef struct {
    Usage usage;
    int64_t passing; /* activations that are gone before the next site runs */
    int64_t copies;  /* of tied weights, should it be apart from their owner */
    int copies_of;   /* that site */
} Need;

typedef struct {
    const Fit *fit;
    const Workload *work;
    int ranks; /* the devices that share each layer */
    bool is_llama_cpp;
    const DType *stream;  /* of embeddings, norms and their sums */
    const DType *product; /* that matrices are multiplied in */
    Need *needs;          /* by site */
    FitAnswer *answer;    /* for the assumptions and what is unknown; NULL in a search */
} Reckoning;

PRINTF_LIKE(2) void assume(const Reckoning *reckoning, const char *format, ...);
/* A phrase that follows "Fits, but". The first stays. */
PRINTF_LIKE(2) void add_caveat(FitAnswer *answer, const char *format, ...);
void admit_unknown(const Reckoning *reckoning, Use use);

static inline void need_add(const Reckoning *reckoning, int site, Use use, int64_t bytes) {
    usage_add(&reckoning->needs[site].usage, use, bytes);
}

static inline void need_at_least(int64_t *bytes, int64_t least) {
    *bytes = MAX(*bytes, least);
}

/* `amount` × `part` / `whole`, rounded up. */
int64_t portion(int64_t amount, int64_t part, int64_t whole);

/* fit.c: the needs of a workload, on the question's devices or on this many like its first. */
typedef struct {
    bool fits, spike_fits;
    int64_t fullest;
} Trial;

Trial fit_try(const Fit *fit, const Workload *work, int device_count, FitAnswer *answer);
bool stack_reads_text(const BlueprintStack *stack); /* takes NULL */
bool fit_uses_llama_cpp(const Fit *fit, const Workload *work);

/* search.c */
void search_limits(const Fit *fit, FitAnswer *answer);
void search_remedies(const Fit *fit, FitAnswer *answer);

/* stocks.c */
void stocks_gather(Fit *fit);
bool stock_is_packed(const Stock *stock); /* by a PACKING_LINEAR */
bool stock_is_adapted(const Fit *fit, const Stock *stock);
int module_site(const Fit *fit, int module); /* NONE if it holds no tensor */

/* weights.c: with gradients and the optimizer's state. */
void reckon_weights(const Reckoning *reckoning);
int64_t stock_share(const Reckoning *reckoning, const Stock *stock, int64_t amount);
int64_t uneven_heads(const BlueprintStack *stack, int ranks); /* 0 if they can be dealt out */

/* mixture.c: the types that llama-quantize picks. */
typedef struct Mixture Mixture;
Mixture *mixture_new(const Fit *fit, const Packing *packing); /* for free() */
const DType *mixture_type(const Mixture *mixture, const Stock *stock);

/* cache.c */
void reckon_cache(const Reckoning *reckoning);
bool stack_has_cache(const BlueprintStack *stack); /* takes NULL */

/* activations.c, from the graph; estimate.c, without one. */
void reckon_activations(const Reckoning *reckoning);
void estimate_activations(const Reckoning *reckoning);
int64_t tokens_in_pass(const Reckoning *reckoning); /* of each sequence */
