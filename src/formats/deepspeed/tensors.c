/* Lists the model as its state dict does. What is not dealt out to the ranks is an ordinary entry
 * of that, which the walk of any checkpoint reads. */
#include "base/indices.h"
#include "formats/deepspeed/zero.h"
#include "tensor/stored.h"

/* The second name of a frozen parameter stays in a state dict that excludes the first. */
enum { EXCLUDED = -2 };

typedef struct {
    Zero *zero;
    Walker walker;
    Place top;
    bool knows_buffers;
    Map buffers;
    Map aliases;  /* from a second name of a parameter to the parameter */
    int *tensors; /* of each parameter, or NONE until it is added */
    int unsaved;
} Listing;

static const Pickled *field(const Listing *listing, const char *key) {
    return pickle_field(listing->zero->state.pickle.root, key);
}

static void find_buffers(Listing *listing) {
    const Pickled *names = field(listing, "buffer_names");
    listing->knows_buffers = pickle_is(names, PICKLE_LIST);
    for (int i = 0; pickle_item(names, i); i++)
        *map_at(&listing->buffers, pickle_text(names->items[i])) = i;
}

/* Old versions do not list shared parameters, but before stage 3 their storage shows them. */
static void find_aliases_by_storage(Listing *listing, const Pickled *module) {
    Zero *zero = listing->zero;
    Map first = {0};
    for (int at = 0; at < module->count; at += 2) {
        View view = {0};
        if (!torch_view_of(module->items[at + 1], &view, &(Error){0}))
            continue;
        const char *name = pickle_text(module->items[at]);
        int own = map_get(&zero->parameter_names, name);
        int *shared = map_at(&first, arena_printf(&zero->scratch, "%s %s", view.storage.key,
                                                  torch_view_identity(&view, &zero->scratch, 0)));
        if (own != NONE)
            *shared = own;
        else if (*shared != NONE && zero->parameters.items[*shared].count)
            *map_at(&listing->aliases, name) = *shared;
    }
    map_free(&first);
}

static void find_aliases(Listing *listing, const Pickled *module) {
    Zero *zero = listing->zero;
    const Pickled *shared = field(listing, "shared_params");
    if (!pickle_is(shared, PICKLE_DICT) && module && !zero_is_stage_3(zero))
        find_aliases_by_storage(listing, module);
    Map listed = {0};
    for (int at = 0; module && at < module->count; at += 2)
        *map_at(&listed, pickle_text(module->items[at])) = at;
    for (int at = 0; pickle_is(shared, PICKLE_DICT) && at < shared->count; at += 2) {
        int parameter = map_get(&zero->parameter_names, pickle_text(shared->items[at + 1]));
        if (parameter == NONE && map_get(&listed, pickle_text(shared->items[at + 1])) == NONE)
            parameter = EXCLUDED;
        *map_at(&listing->aliases, pickle_text(shared->items[at])) = parameter;
    }
    map_free(&listed);
}

static bool is_dealt(const Zero *zero, const ZeroParameter *parameter) {
    return zero_is_stage_3(zero) || (zero->uses_masters && parameter->group != NONE);
}

static void attach_values(Zero *zero, const ZeroParameter *parameter, Traits *traits, Text *note) {
    Arena *arena = &zero->load.model->arena;
    const Deal *deal = &parameter->deal;
    int gap = deal->hands ? deal_find_gap(deal) : NONE;
    bool is_short = gap != NONE && (gap == deal->ranks || deal->hands[gap]);
    if (is_short) {
        model_add_problem(zero->load.model, "%s: the ranks' files hold too few values for '%s'",
                          zero->folder, parameter->name);
        traits->array.absence = "the ranks' files hold too few values for it";
    } else if (!deal->hands || gap != NONE) {
        traits->array.absence = "the file of a rank is missing or damaged";
    } else {
        stored_attach(&traits->array, arena,
                      (Storage){.bytes = deal_open(deal, arena, zero->folder)}, "");
        text_add(note, parameter->group == NONE ? "" : "the optimizer's master weights");
        if (deal_count_ranks(deal) > 1)
            text_addf(note, "%sjoined from %d ranks", note->length ? ", " : "",
                      deal_count_ranks(deal));
    }
}

static bool add_dealt(Listing *listing, const char *name, int index) {
    Zero *zero = listing->zero;
    const ZeroParameter *parameter = &zero->parameters.items[index];
    Tensor *tensor = load_add_tensor(&zero->load, name, listing->walker.error);
    if (!tensor || !walk_spend(&listing->walker, 2 * (int64_t)strlen(name)))
        return false;
    Traits traits = {.array = {.dtype = parameter->dtype, .rank = NONE}};
    int64_t shape[LIMIT_RANK];
    Text note = {0};
    if (parameter->count == NONE) {
        model_add_problem(zero->load.model, "%s: the shape of '%s' is damaged",
                          zero->load.bytes->name, name);
        traits.array.absence = "its description is damaged";
    } else {
        int rank = pickle_ints(parameter->shape, shape, LIMIT_RANK);
        array_borrow_shape(&traits.array, shape, rank, listing->walker.error);
        attach_values(zero, parameter, &traits, &note);
        traits.bytes = parameter->dtype ? dtype_bytes(parameter->dtype, parameter->count) : 0;
    }
    traits.note = note.length ? note.data : NULL;
    tensor_describe(tensor, &traits);
    text_free(&note);
    tensor->kind = KIND_PARAMETER;
    tensor->trainable = parameter->group == NONE ? TRAINABLE_NO : TRAINABLE_YES;
    tensor->tied_to = listing->tensors[index];
    if (tensor->tied_to == NONE)
        listing->tensors[index] = model_tensor_count(zero->load.model) - 1;
    return true;
}

/* Stage 3 leaves an empty tensor in the place of each parameter. */
static void mark_unsaved(Listing *listing, Tensor *tensor) {
    tensor_describe(tensor, &(Traits){.array = {.dtype = tensor_form(tensor)->dtype,
                                                .rank = NONE,
                                                .absence = "ZeRO-3 did not save it"}});
    listing->unsaved++;
}

static bool add_ordinary(Listing *listing, Pickled *const *entry, int parameter) {
    Zero *zero = listing->zero;
    Model *model = zero->load.model;
    Scope scope = {.kind = KIND_UNRECORDED};
    if (map_get(&listing->buffers, pickle_text(entry[0])) != NONE)
        scope.kind = KIND_BUFFER;
    else if (parameter != NONE)
        scope.kind = KIND_PARAMETER;
    int first = model_tensor_count(model);
    if (!walk_item(&listing->walker, &listing->top, entry[0], 0, entry[1], scope))
        return false;
    if (model_tensor_count(model) != first + 1 || scope.kind == KIND_BUFFER)
        return true;
    Tensor *tensor = model_edit_tensor(model, first);
    const Array *form = tensor_form(tensor);
    bool is_floating = form->dtype && repr_is_floating(form->dtype->repr);
    if (zero_is_stage_3(zero) && is_floating && form->rank == 1 && !form->count)
        mark_unsaved(listing, tensor);
    if (parameter == NONE && is_floating && listing->knows_buffers)
        tensor->kind = KIND_PARAMETER;
    /* Only the list of master weights tells of all the parameters that are trained. */
    if (tensor->kind == KIND_PARAMETER)
        tensor->trainable = zero->uses_masters ? TRAINABLE_NO : TRAINABLE_UNRECORDED;
    return true;
}

static bool add_entry(Listing *listing, Pickled *const *entry) {
    Zero *zero = listing->zero;
    const char *name = pickle_text(entry[0]);
    int parameter = map_get(&zero->parameter_names, name);
    if (parameter == NONE)
        parameter = map_get(&listing->aliases, name);
    if (parameter == EXCLUDED)
        return true;
    if (parameter != NONE && is_dealt(zero, &zero->parameters.items[parameter]))
        return add_dealt(listing, name, parameter);
    return add_ordinary(listing, entry, parameter);
}

/* A pipeline's file has no state dict, and a model may hide parameters from its own. */
static bool add_unlisted(Listing *listing) {
    Zero *zero = listing->zero;
    for (int i = 0; i < zero->parameters.count; i++) {
        const ZeroParameter *parameter = &zero->parameters.items[i];
        if (listing->tensors[i] == NONE && is_dealt(zero, parameter) &&
            !add_dealt(listing, parameter->name, i))
            return false;
    }
    return true;
}

/* The step, the settings and whatever the trainer added. */
static bool add_metadata(Listing *listing) {
    static const char *const about_tensors[] = {"module",
                                                "buffer_names",
                                                "param_shapes",
                                                "shared_params",
                                                "frozen_param_shapes",
                                                "frozen_param_fragments",
                                                NULL};
    const Pickled *root = listing->zero->state.pickle.root;
    Scope scope = {.kind = KIND_ARRAY, .only_mentions_tensors = true};
    for (int at = 0; at < root->count; at += 2)
        if (text_index(pickle_text(root->items[at]), about_tensors) == NONE &&
            !pickle_is(root->items[at + 1], PICKLE_NONE) &&
            !walk_item(&listing->walker, &listing->top, root->items[at], at / 2,
                       root->items[at + 1], scope))
            return false;
    return true;
}

bool zero_add_tensors(Zero *zero, Error *error) {
    Load *load = &zero->load;
    Listing listing = {.zero = zero,
                       .top = {.value = zero->state.pickle.root, .meta = load->part->metadata},
                       .tensors = arena_nones(&zero->scratch, zero->parameters.count)};
    const Pickled *module = field(&listing, "module");
    if (!pickle_is(module, PICKLE_DICT))
        module = NULL;
    find_buffers(&listing);
    find_aliases(&listing, module);
    walk_begin(&listing.walker, load, &zero->state, error);
    bool ok = true;
    for (int at = 0; ok && module && at < module->count; at += 2)
        ok = add_entry(&listing, module->items + at);
    ok = walk_end(&listing.walker, ok && add_unlisted(&listing) && add_metadata(&listing));
    if (listing.unsaved)
        model_add_problem(load->model,
                          "%s: it has neither shapes nor values for %d of its parameters",
                          load->bytes->name, listing.unsaved);
    map_free(&listing.buffers);
    map_free(&listing.aliases);
    return ok;
}
