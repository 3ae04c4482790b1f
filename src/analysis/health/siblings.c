/* The rules that compare a layer with its siblings. */
#include "analysis/health/rules.h"
#include "architecture/purpose.h"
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

static uint64_t family_of(const Tensor *tensor, const char *path) {
    uint64_t hash =
        hash_string(0, repr_is_floating(tensor_form(tensor)->dtype->repr) ? "" : "levels");
    for (const char *at = path; *at;) {
        size_t length = strcspn(at, "0123456789");
        hash = hash_bytes(hash, at, length);
        at += length;
        /* "fc1.weight" and "fc2.weight" have different jobs; "block_1" and "block_2" do not. */
        bool counts_layers = at == path || strchr("._/-", at[-1]);
        length = strspn(at, "0123456789");
        hash = hash_bytes(hash, at, counts_layers ? 0 : length);
        at += length;
    }
    for (int axis = 0; axis < tensor_form(tensor)->rank; axis++)
        hash = hash_int(hash, tensor_form(tensor)->shape[axis]);
    return hash;
}

static int by_family_and_scale(const void *a, const void *b) {
    const Member *left = a;
    const Member *right = b;
    return left->family != right->family ? COMPARE(left->family, right->family)
                                         : COMPARE(left->scale, right->scale);
}

void health_judge_scale(const Check *check, int index, int64_t element, const char *who,
                        double scale, double median) {
    const Tensor *tensor = model_tensor(check->model, index);
    double factor = fmax(scale / median, median / scale);
    double allowed = tensor_form(tensor)->rank > 1 ? MATRIX_FACTOR : GAIN_FACTOR;
    if (factor > allowed) {
        int digits = factor < 1e6 ? (int)log10(factor + 0.5) + 1 : 2;
        health_add(check, tensor_finding(SEVERITY_WARNING, RULE_SCALE, index, element),
                   "%sscale is %s times %s than its siblings' (RMS %s, theirs %s)", who,
                   number_rounded(factor, digits).text, scale > median ? "larger" : "smaller",
                   number_rounded(scale, 3).text, number_rounded(median, 3).text);
    }
}

/* The tensors whose scale means something. Returns how many. */
static int list_members(const Check *check, Member *members) {
    const Model *model = check->model;
    Text scratch = {0};
    int count = 0;
    for (int i = 0; i < model_tensor_count(model); i++) {
        bool has_scale = check->stats[i] && check->measured[i].scale > 0;
        if (!has_scale)
            continue;
        const Tensor *tensor = model_tensor(model, i);
        Purpose purpose = purpose_of(model, tensor);
        if (purpose.weight_matrix || purpose.gain) {
            uint64_t family = family_of(tensor, tensor_peek_name(tensor, &scratch));
            members[count++] = (Member){family, check->measured[i].scale, i};
        }
    }
    text_free(&scratch);
    return count;
}

void health_find_odd_scales(const Check *check) {
    const Model *model = check->model;
    Member *members = mem_array(Member, model_tensor_count(model));
    double *medians = mem_array(double, model_tensor_count(model));
    int count = list_members(check, members);
    qsort(members, count, sizeof *members, by_family_and_scale);
    int end = 0;
    for (int start = 0; start < count; start = end) {
        while (end < count && members[end].family == members[start].family)
            end++;
        if (end - start < FEWEST_SIBLINGS)
            continue;
        double median = members[start + (end - start - 1) / 2].scale;
        for (int i = start; i < end; i++)
            medians[members[i].tensor] = median;
    }
    for (int i = 0; i < model_tensor_count(model); i++) {
        int tensor = model->order[i];
        if (medians[tensor])
            health_judge_scale(check, tensor, NONE, "", check->measured[tensor].scale,
                               medians[tensor]);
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
    for (int i = 0; i < count; i++)
        if (!layers[i].module->child_count)
            return false;
    return !layers[0].stem && purpose_is_layer_list(parent);
}

/* A Sequential skips the numbers of its activations, and a hybrid those of the other kind of
 * layer. So gaps count only where they are the exception, in a stack or among like layers. */
static void judge_numbers(const Check *check, int parent, const Numbered *layers, int count) {
    bool stack = is_stack(model_module(check->model, parent), layers, count);
    bool alike = layers[0].module->totals->tensors; /* a converter fuses activations away */
    int gaps = 0;
    for (int i = 1; i < count; i++) {
        if (layers[i].number - layers[i - 1].number > 1)
            gaps++;
        if (layers[i].module->signature != layers[0].module->signature)
            alike = false;
    }
    int first = stack ? 0 : 1; /* only a stack is known to start at 0 */
    bool gaps_are_rare = 2 * gaps <= count - first;
    if (count < 2 || !(stack || alike) || !gaps_are_rare)
        return;
    Finding finding = source_finding(SEVERITY_WARNING, RULE_GAP);
    finding.module = parent;
    for (int i = first; i < count; i++) {
        long long from = i ? layers[i - 1].number + 1 : 0;
        long long to = layers[i].number - 1;
        int stem = (int)layers[i].stem;
        const char *label = layers[i].module->label;
        if (from == to)
            health_add(check, finding, "a gap in the layer numbers: %.*s%lld is missing", stem,
                       label, from);
        else if (from < to)
            health_add(check, finding, "a gap in the layer numbers: %.*s%lld to %lld are missing",
                       stem, label, from, to);
    }
}

/* The children whose labels end with a number. Returns how many. */
static int list_numbered(const Model *model, const Module *parent, Numbered *layers) {
    int count = 0;
    for (int i = 0; i < parent->child_count; i++) {
        Numbered layer = {.module = model_module(model, parent->children[i])};
        layer.number = label_number(layer.module->label, &layer.stem);
        if (layer.number != NONE)
            layers[count++] = layer;
    }
    return count;
}

void health_find_gaps(const Check *check) {
    const Model *model = check->model;
    Numbered *layers = mem_array(Numbered, model_module_count(model));
    for (int parent = 0; parent < model_module_count(model); parent++) {
        const Module *module = model_module(model, parent);
        if (!module->totals->by_kind[KIND_PARAMETER])
            continue;
        int count = list_numbered(model, module, layers);
        qsort(layers, count, sizeof *layers, by_stem_and_number);
        int end = 0;
        for (int start = 0; start < count; start = end) {
            while (end < count && by_stem(&layers[start], &layers[end]) == 0)
                end++;
            judge_numbers(check, parent, layers + start, end - start);
        }
    }
    free(layers);
}
