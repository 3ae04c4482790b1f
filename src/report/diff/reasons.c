/* Why most names of two sources do not pair, going by the tensors that are left over. */
#include "base/number.h"
#include "report/diff/nodes.h"
#include "source/adapter/adapter.h"

enum { FEWEST_LONE = 8 }; /* a shorter list explains itself */

/* The tensors of one source that have no partner. */
typedef struct {
    const Model *model;
    const char *name;
    IntVec tensors;
} Lone;

static const Array *form_of(const Lone *lone, int at) {
    return tensor_form(model_tensor(lone->model, lone->tensors.items[at]));
}

static Lone find_lone(const Diff *diff, DiffStatus status) {
    bool is_first = status == DIFF_REMOVED;
    Lone lone = {is_first ? diff->first : diff->second, is_first ? "first" : "second", {0}};
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->status == status && !entry->harmless)
            vec_push(&lone.tensors, is_first ? entry->first : entry->second);
    }
    return lone;
}

static double *sorted_sizes(const Lone *lone) {
    double *sizes = mem_array(double, lone->tensors.count);
    for (int i = 0; i < lone->tensors.count; i++)
        sizes[i] = (double)form_of(lone, i)->count;
    sort_reals(sizes, lone->tensors.count);
    return sizes;
}

/* How many could pair by their number of values, which a transposition keeps. */
static int count_alike(const Lone *first, const Lone *second) {
    double *a = sorted_sizes(first);
    double *b = sorted_sizes(second);
    int alike = 0;
    for (int i = 0, j = 0; i < first->tensors.count && j < second->tensors.count;) {
        int order = COMPARE(a[i], b[j]);
        if (order == 0)
            alike++;
        if (order <= 0)
            i++;
        if (order >= 0)
            j++;
    }
    free(a);
    free(b);
    return alike;
}

/* The largest, which is often the same weight in both. */
static void add_example(const Lone *lone, Arena *arena, Messages *reasons) {
    if (!lone->tensors.count)
        return;
    int largest = 0;
    for (int i = 1; i < lone->tensors.count; i++)
        if (form_of(lone, i)->count > form_of(lone, largest)->count)
            largest = i;
    Text text = {0};
    tensor_add_name(&text, model_tensor(lone->model, lone->tensors.items[largest]));
    text_add(&text, " ");
    array_add_shape(&text, form_of(lone, largest));
    vec_push(reasons, arena_printf(arena, "the %s has %s of its own, such as %s", lone->name,
                                   number_grouped(lone->tensors.count).text, text.data));
    text_free(&text);
}

static const char *headline(const Lone *first, const Lone *second) {
    if (adapter_is_alone(first->model) && !adapter_is_inside(second->model))
        return "most names do not pair: the first is an adapter; name the base model first";
    if (!first->tensors.count)
        return "most names do not pair: the first is only a part of the second";
    if (!second->tensors.count)
        return "most names do not pair: the second is only a part of the first";
    if (2 * count_alike(first, second) > MAX(first->tensors.count, second->tensors.count))
        return "most names do not pair, but most sizes do: they may be named in another way";
    return "most names do not pair, nor do most sizes: these may be different models";
}

void diff_explain_unpaired(const Diff *diff, Arena *arena, Messages *reasons) {
    int pairs = diff->entries.count - diff->counts[DIFF_REMOVED] - diff->counts[DIFF_ADDED];
    Lone first = find_lone(diff, DIFF_REMOVED);
    Lone second = find_lone(diff, DIFF_ADDED);
    bool is_most = MAX(first.tensors.count, second.tensors.count) > pairs;
    if (is_most && first.tensors.count + second.tensors.count >= FEWEST_LONE) {
        vec_push(reasons, headline(&first, &second));
        add_example(&first, arena, reasons);
        add_example(&second, arena, reasons);
    }
    vec_free(&first.tensors);
    vec_free(&second.tensors);
}
