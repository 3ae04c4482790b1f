#include "architecture/gguf/pieces.h"

#include "architecture/guess.h"
#include "base/indices.h"

enum { MOST_EXPERTS = 4096 }; /* of a tensor that is taken apart */

/* What is known of a module from the names down to it. */
typedef struct {
    Role role;
    bool in_decoder;
    bool in_tower; /* of images or audio, or between one and the language model */
} Place;

typedef struct {
    Pieces *pieces;
    const Pieces *converted;
    const Model *named; /* has the same tensors, by the names that tell their roles */
    unsigned changes;
    int64_t layers; /* of the model proper, by both its config and its conversion */
    Place *places;  /* by module */
} Listing;

static const struct {
    Slot whole, first, second;
    const char *first_name, *second_name;
} fused[] = {
    {SLOT_GATE_UP, SLOT_GATE, SLOT_UP, "gate", "up"},
    {SLOT_EXPERT_GATE_UP, SLOT_EXPERT_GATE, SLOT_EXPERT_UP, "gate", "up"},
    {SLOT_SHARED_GATE_UP, SLOT_SHARED_GATE, SLOT_SHARED_UP, "gate", "up"},
    {SLOT_KV_B, SLOT_KEY_B, SLOT_VALUE_B, "keys", "values"},
};

static bool names_tower(Role above, const char *label) {
    return above.scope == SCOPE_OUTSIDE && modality_is_media(label_modality(label));
}

static Place *find_places(const Model *model) {
    Place *places = mem_array(Place, model_module_count(model));
    places[ROOT_MODULE].role = ROLE_OF_ROOT;
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++) {
        const Module *module = model_module(model, i);
        Place above = places[module->parent];
        Role role = role_of_child(model, above.role, i);
        bool is_decoder =
            above.role.layer == NONE && label_stack_kind(module->label) == STACK_DECODER;
        bool is_tower = role.scope == SCOPE_PROJECTOR || names_tower(above.role, module->label);
        places[i] = (Place){role, above.in_decoder || is_decoder, above.in_tower || is_tower};
    }
    return places;
}

static bool is_for_pretraining(const Listing *listing, const Tensor *tensor, Slot slot) {
    if (slot != SLOT_CLASSIFIER)
        return slot >= SLOT_POOLER && slot < SLOT_ADAPTER;
    int parent = model_module(listing->named, tensor->module)->parent;
    return parent != NONE && listing->places[parent].role.slot == SLOT_HEAD_DENSE;
}

static const char *why_unconverted(const Listing *listing, const Tensor *tensor, Role role) {
    const Place *place = &listing->places[tensor->module];
    if (role.slot >= SLOT_ROTARY_FACTORS && role.slot <= SLOT_ROTARY_SHORT_FACTORS)
        return "computed from the configuration";
    if (!listing->converted)
        return NULL;
    if (place->in_tower || names_tower(place->role, tensor->label))
        return "no part of the language model";
    if (listing->changes & CHANGE_NO_EXTRA_LAYERS && role.layer >= listing->layers)
        return "for predicting further tokens; the converter drops it";
    if (listing->changes & CHANGE_NO_PRETRAINING && is_for_pretraining(listing, tensor, role.slot))
        return "the converter drops it";
    if (!role.slot && tensor->kind == KIND_BUFFER)
        return "computed from the configuration";
    return NULL;
}

static void add(Pieces *pieces, Piece piece, Slot slot) {
    piece.key.slot = slot;
    pieces->has[slot] = true;
    vec_push(&pieces->list, piece);
}

static void add_split(const Listing *listing, Piece piece) {
    const Pieces *converted = listing->converted;
    Slot slot = piece.stored_as;
    if (slot == SLOT_GATE_UP && converted && !converted->has[SLOT_GATE]) {
        piece.stored_as = slot = SLOT_UP; /* GGUF's name for Phi-3's */
    } else if (slot == SLOT_KV_B && (!converted || !converted->has[SLOT_KEY_B])) {
        add(listing->pieces, piece, slot);
        return;
    } else if (slot == SLOT_KV_B && converted->has[SLOT_KV_B]) {
        add(listing->pieces, piece, slot); /* some files have it both ways */
    }
    for (int i = 0; i < COUNT_OF(fused); i++)
        if (fused[i].whole == slot) {
            add(listing->pieces, piece, fused[i].first);
            add(listing->pieces, piece, fused[i].second);
            return;
        }
    add(listing->pieces, piece, slot);
}

static void add_experts(const Listing *listing, Piece piece, const Array *form) {
    if (form->rank < 2 || form->shape[0] > MOST_EXPERTS ||
        listing->pieces->list.count > LIMIT_TENSORS)
        return;
    piece.is_stacked = true;
    for (piece.key.expert = 0; piece.key.expert < form->shape[0]; piece.key.expert++)
        add_split(listing, piece);
}

static void add_tensor(const Listing *listing, int index) {
    const Model *model = listing->named;
    const Tensor *tensor = model_tensor(model, index);
    const Place *place = &listing->places[tensor->module];
    Role role = role_of_own_tensor(model, place->role, tensor);
    listing->pieces->unconverted[index] = why_unconverted(listing, tensor, role);
    bool stands_alone = role.slot != place->role.slot;
    bool is_bias =
        label_is_bias(tensor->label) || (stands_alone && text_ends(tensor->label, "_bias"));
    bool is_named = stands_alone || is_bias || label_is_weight(tensor->label);
    if (!role.slot || role.slot >= SLOT_ADAPTER || !is_named || place->in_tower)
        return;
    bool is_shared = role.slot == SLOT_TOKEN_EMBEDDING || role.slot == SLOT_HEAD;
    Piece piece = {.tensor = index, .stored_as = role.slot};
    piece.key = (PieceKey){.layer = role.layer,
                           .expert = role.expert,
                           .in_decoder = listing->changes & CHANGE_TWO_STACKS &&
                                         place->in_decoder && !is_shared,
                           .is_bias = is_bias && role.slot != SLOT_ROUTER_BIAS};
    if (slot_is_of_experts(role.slot) && role.expert == NONE)
        add_experts(listing, piece, tensor_form(model_tensor(listing->pieces->model, index)));
    else
        add_split(listing, piece);
}

static int compare_keys(PieceKey a, PieceKey b) {
    const int own[] = {a.layer, a.expert, (int)a.slot, a.in_decoder, a.is_bias};
    const int other[] = {b.layer, b.expert, (int)b.slot, b.in_decoder, b.is_bias};
    for (int i = 0; i < COUNT_OF(own); i++)
        if (own[i] != other[i])
            return COMPARE(own[i], other[i]);
    return 0;
}

static int by_key(int a, int b, void *context) {
    const Piece *list = context;
    return compare_keys(list[a].key, list[b].key);
}

/* A model of names alone. NULL if they pass a limit. */
static Model *model_of_names(const Model *model, const char *const *renamed) {
    Model *named = model_new(model->source);
    Text path = {0};
    for (int i = 0; named && i < model_tensor_count(model); i++) {
        const char *name =
            renamed[i] ? renamed[i] : tensor_peek_name(model_tensor(model, i), &path);
        if (!model_add_tensor(named, name, &(Error){0})) {
            model_release(named);
            named = NULL;
        }
    }
    text_free(&path);
    if (named)
        model_finish(named, &guesses_from_names);
    return named;
}

/* Of several with one key the first counts, so those that the user has renamed go before. */
static void add_tensors(const Listing *listing, const char *const *renamed, const bool *taken) {
    const Model *model = listing->pieces->model;
    for (int pass = renamed ? 0 : 1; pass < 2; pass++)
        for (int at = 0; at < model_tensor_count(model); at++) {
            int index = model->order[at];
            bool is_due = (renamed && renamed[index]) == (pass == 0);
            if (is_due && !taken[index] && model_tensor(model, index)->piece_of == NONE)
                add_tensor(listing, index);
        }
}

Pieces pieces_of(const Model *model, const char *const *renamed, const bool *taken,
                 const Conversion *conversion, const Pieces *converted) {
    Pieces pieces = {.model = model,
                     .unconverted = mem_array(const char *, model_tensor_count(model))};
    int64_t layers = MAX(conversion_setting(conversion, "block_count", INT64_MAX),
                         meta_int(model_whole(model)->config, "num_hidden_layers", INT64_MAX));
    Model *named = renamed ? model_of_names(model, renamed) : NULL;
    Listing listing = {&pieces, converted, named ? named : model, conversion->changes,
                       layers,  NULL};
    listing.places = find_places(listing.named);
    add_tensors(&listing, renamed, taken);
    free(listing.places);
    model_release(named);
    pieces.by_key = sorted_indices(pieces.list.count, by_key, pieces.list.items);
    return pieces;
}

void pieces_free(Pieces *pieces) {
    vec_free(&pieces->list);
    free(pieces->by_key);
    free(pieces->unconverted);
}

const Piece *pieces_find(const Pieces *pieces, PieceKey key) {
    const Piece *found = NULL;
    int low = 0;
    int high = pieces->list.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        const Piece *piece = &pieces->list.items[pieces->by_key[middle]];
        int order = compare_keys(piece->key, key);
        if (!order)
            found = piece;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return found;
}

void piece_describe(Text *text, const Piece *piece) {
    if (piece->is_stacked)
        text_addf(text, "expert %d", piece->key.expert);
    for (int i = 0; i < COUNT_OF(fused) && piece->stored_as != piece->key.slot; i++)
        if (fused[i].whole == piece->stored_as)
            text_addf(text, "%s%s", piece->is_stacked ? ", " : "",
                      piece->key.slot == fused[i].first ? fused[i].first_name
                                                        : fused[i].second_name);
}
