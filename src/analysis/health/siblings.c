/* The rules that compare a layer with its siblings. */
#include "analysis/health/rules.h"
#include "base/number.h"

#include <math.h>

enum {
    FEWEST_SIBLINGS = 3,
    MATRIX_FACTOR = 10, /* from the median scale; trained models stay within about 6 */
    GAIN_FACTOR = 100,  /* the same for the weights of norms, which spread more */
};

typedef struct {
    uint64_t family; /* the same for tensors that differ only in the numbers in their paths */
    double scale;    /* the root mean square */
    int tensor;
} Member;

static uint64_t family_of(const Tensor *tensor) {
    uint64_t hash =
        hash_string(0, repr_is_floating(tensor_form(tensor)->dtype->repr) ? "" : "levels");
    for (const char *at = tensor_path(tensor); *at;) {
        size_t length = strcspn(at, "0123456789");
        hash = hash_bytes(hash, at, length);
        at += length;
        /* "fc1.weight" and "fc2.weight" have different jobs; "block_1" and "block_2" do not. */
        bool counts_layers = at == tensor_path(tensor) || strchr("._/-", at[-1]);
        length = strspn(at, "0123456789");
        hash = hash_bytes(hash, at, counts_layers ? 0 : length);
        at += length;
    }
    for (int axis = 0; axis < tensor_form(tensor)->rank; axis++)
        hash = hash_int(hash, tensor_form(tensor)->shape[axis]);
    return hash;
}

static int by_family_and_scale(const void *a, const void *b) {
    const Member *left = a, *right = b;
    return left->family != right->family ? COMPARE(left->family, right->family)
                                         : COMPARE(left->scale, right->scale);
}

static void judge_scale(Health *health, int index, double scale, double median) {
    const Tensor *tensor = model_tensor(health->model, index);
    double factor = fmax(scale / median, median / scale);
    if (factor > (tensor_form(tensor)->rank > 1 ? MATRIX_FACTOR : GAIN_FACTOR))
        health_add(health, tensor_finding(SEVERITY_WARNING, RULE_SCALE, index, NONE),
                   "scale is %s times %s than its siblings' (RMS %s, theirs %s)",
                   number_rounded(factor, factor < 1e6 ? (int)log10(factor + 0.5) + 1 : 2).text,
                   scale > median ? "larger" : "smaller", number_rounded(scale, 3).text,
                   number_rounded(median, 3).text);
}

static double scale_of(const Stats *stats) {
    return stats->l2 / sqrt((double)stats_finite(stats));
}

void health_find_odd_scales(Health *health) {
    const Model *model = health->model;
    Member *members = mem_array(Member, model_tensor_count(model));
    double *medians = mem_array(double, model_tensor_count(model));
    int count = 0;
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        const Stats *stats = health->stats[i];
        if (stats && stats->l2 > 0 &&
            (health_is_weight_matrix(tensor) ||
             (tensor_form(tensor)->rank == 1 && text_ends(tensor_path(tensor), ".weight"))))
            members[count++] = (Member){family_of(tensor), scale_of(stats), i};
    }
    qsort(members, count, sizeof *members, by_family_and_scale);
    for (int start = 0, end = 0; start < count; start = end) {
        while (end < count && members[end].family == members[start].family)
            end++;
        for (int i = start; i < end && end - start >= FEWEST_SIBLINGS; i++)
            medians[members[i].tensor] = members[start + (end - start - 1) / 2].scale;
    }
    for (int i = 0; i < model_tensor_count(model); i++) {
        int tensor = model->order[i];
        if (medians[tensor])
            judge_scale(health, tensor, scale_of(health->stats[tensor]), medians[tensor]);
    }
    free(members);
    free(medians);
}

typedef struct {
    const Module *module;
    size_t stem;
    int64_t number;
} Numbered;

static int by_stem(const Numbered *a, const Numbered *b) {
    return a->stem != b->stem ? COMPARE(a->stem, b->stem)
                              : memcmp(a->module->label, b->module->label, a->stem);
}

static int by_stem_and_number(const void *a, const void *b) {
    int order = by_stem(a, b);
    return order ? order : COMPARE(((const Numbered *)a)->number, ((const Numbered *)b)->number);
}

/* A list that is named for its layers, and whose layers have parts. */
static bool is_stack(const Module *parent, const Numbered *layers, int count) {
    static const char *const names[] = {"layers", "layer",     "h",       "blocks", "block",
                                        "blk",    "resblocks", "experts", NULL};
    for (int i = 0; i < count; i++)
        if (!layers[i].module->child_count)
            return false;
    return !layers[0].stem && text_index(parent->label, names) != NONE;
}

/* A Sequential skips the numbers of its activations, and a hybrid those of the other kind of
 * layer. So gaps count only where they are the exception, in a stack or among like layers. */
static void judge_numbers(Health *health, int parent, const Numbered *layers, int count) {
    bool stack = is_stack(model_module(health->model, parent), layers, count), alike = true;
    int gaps = 0;
    for (int i = 1; i < count; i++) {
        gaps += layers[i].number - layers[i - 1].number > 1;
        alike &= layers[i].module->signature == layers[0].module->signature;
    }
    if (count < 2 || !(stack || alike) || 2 * gaps > count - !stack)
        return;
    Finding finding = {SEVERITY_WARNING, RULE_GAP, NONE, parent, NONE, NULL};
    for (int i = !stack; i < count; i++) {
        long long from = i ? layers[i - 1].number + 1 : 0, to = layers[i].number - 1;
        int stem = (int)layers[i].stem;
        const char *label = layers[i].module->label;
        if (from == to)
            health_add(health, finding, "a gap in the layer numbers: %.*s%lld is missing", stem,
                       label, from);
        else if (from < to)
            health_add(health, finding, "a gap in the layer numbers: %.*s%lld to %lld are missing",
                       stem, label, from, to);
    }
}

void health_find_gaps(Health *health) {
    Numbered *layers = mem_array(Numbered, model_module_count(health->model));
    for (int parent = 0; parent < model_module_count(health->model); parent++) {
        int count = 0;
        for (int i = 0; i < model_module(health->model, parent)->child_count; i++) {
            Numbered *layer = &layers[count];
            layer->module =
                model_module(health->model, model_module(health->model, parent)->children[i]);
            layer->number = label_number(layer->module->label, &layer->stem);
            count += layer->number != NONE &&
                     model_module(health->model, parent)->totals->by_kind[KIND_PARAMETER];
        }
        qsort(layers, count, sizeof *layers, by_stem_and_number);
        for (int start = 0, end = 0; start < count; start = end) {
            while (end < count && by_stem(&layers[start], &layers[end]) == 0)
                end++;
            judge_numbers(health, parent, layers + start, end - start);
        }
    }
    free(layers);
}
