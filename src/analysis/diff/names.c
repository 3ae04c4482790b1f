/* Pairs tensors by name. Each has a key, which starts as its name; the keys of those still single
 * are rewritten step by step, and matched after each. */
#include "analysis/diff/steps.h"
#include "architecture/exported.h"
#include "architecture/names/leaves.h"
#include "architecture/names/roles.h"
#include "architecture/wrappers.h"
#include "base/indices.h"

enum {
    MOST_RULES = 64, /* given and inferred: a bit for each */
    PREFIX_DEPTH = 4,
    PREFIXES = 12, /* the most common of each side are tried */
    VOTERS = 2000,
};

typedef struct {
    const Model *model;
    const char **keys;
    uint64_t *rules; /* the renames that made each key */
    bool has_aliases;
    IntVec single;
    int total;
    Map by_key; /* of the single ones */
} Side;

typedef struct {
    Diff *diff;
    Side first, second;
    int *partners;
    uint64_t given; /* the rules that the user gave */
    bool has_common_keys;
    Arena arena;
} Pairing;

static void index_side(Side *side) {
    map_free(&side->by_key);
    for (int i = side->single.count - 1; i >= 0; i--)
        *map_at(&side->by_key, side->keys[side->single.items[i]]) = side->single.items[i];
}

static void drop_paired(Side *side) {
    int kept = 0;
    for (int i = 0; i < side->single.count; i++)
        if (side->keys[side->single.items[i]])
            side->single.items[kept++] = side->single.items[i];
    side->single.count = kept;
}

static void join(Pairing *pairing, int a, int b, uint64_t more_rules) {
    uint64_t rules = pairing->first.rules[a] | pairing->second.rules[b] | more_rules;
    for (int i = 0; i < pairing->diff->renames.count; i++)
        if (rules & UINT64_C(1) << i)
            pairing->diff->renames.items[i].tensors++;
    pairing->partners[a] = b;
    pairing->first.keys[a] = NULL;
    pairing->second.keys[b] = NULL;
}

static const char *replaced(Arena *arena, const char *key, const char *at, const char *old,
                            const char *new) {
    return arena_printf(arena, "%.*s%s%s", (int)(at - key), key, new, at + strlen(old));
}

/* Pairs each single tensor of the first whose key starts with `old` with the one of the second
 * that has `new` in its place. */
static void match(Pairing *pairing, const char *old, const char *new, uint64_t rule) {
    Side *first = &pairing->first;
    Side *second = &pairing->second;
    index_side(second);
    for (int i = 0; i < first->single.count; i++) {
        int a = first->single.items[i];
        const char *key = first->keys[a];
        if (!text_starts(key, old))
            continue;
        if (rule)
            key = replaced(&pairing->arena, key, key, old, new);
        int b = map_get(&second->by_key, key);
        if (b != NONE && second->keys[b])
            join(pairing, a, b, rule);
    }
    drop_paired(first);
    drop_paired(second);
}

static uint64_t add_rule(Pairing *pairing, const char *old, const char *new, bool inferred) {
    Diff *diff = pairing->diff;
    vec_push(&diff->renames,
             {arena_string(&diff->arena, old), arena_string(&diff->arena, new), inferred, 0});
    return UINT64_C(1) << (diff->renames.count - 1);
}

/* Replaces the first `old` in each key. False if none has it. */
static bool rewrite(Pairing *pairing, Side *side, const char *old, const char *new, uint64_t rule) {
    bool any = false;
    for (int i = 0; i < side->single.count; i++) {
        int tensor = side->single.items[i];
        const char *at = strstr(side->keys[tensor], old);
        if (at) {
            side->keys[tensor] = replaced(&pairing->arena, side->keys[tensor], at, old, new);
            side->rules[tensor] |= rule;
            any = true;
        }
    }
    return any;
}

/* A copy of one of the tensor's names, without what a quantizer added to it. */
static const char *plain_name(Pairing *pairing, const Tensor *tensor, const char *name) {
    const DType *dtype = tensor_form(tensor)->dtype;
    bool is_packed = tensor->undecoded || (dtype && !dtype->decode);
    return arena_substring(&pairing->arena, name,
                           is_packed ? exported_stem(name, NULL) : strlen(name));
}

/* The same as rewrite, for a rename that names a path which an alias hides. */
static bool rewrite_paths(Pairing *pairing, Side *side, const char *old, const char *new,
                          uint64_t rule) {
    for (int i = 0; side->has_aliases && i < side->single.count; i++) {
        const Tensor *tensor = model_tensor(side->model, side->single.items[i]);
        if (tensor->aliased && strstr(tensor_path(tensor), old))
            side->keys[side->single.items[i]] = tensor_path(tensor);
    }
    return side->has_aliases && rewrite(pairing, side, old, new, rule);
}

/* A rename is for the first model's names. If none of them has OLD, it is for the second's. */
static bool apply_given(Pairing *pairing, const DiffOptions *options, Error *error) {
    if (options->rename_count > LIMIT_RENAMES)
        return fail(error, "more renames than the limit of %d", LIMIT_RENAMES);
    for (int i = 0; i < options->rename_count; i++) {
        const char *given = options->renames[i];
        const char *equals = strchr(given, '=');
        if (!equals)
            return fail(error, "--rename takes OLD=NEW, not '%s'", given);
        const char *old = arena_substring(&pairing->arena, given, equals - given);
        const char *new = equals + 1;
        uint64_t rule = add_rule(pairing, old, new, false);
        pairing->given |= rule;
        Rename *rename = vec_last(&pairing->diff->renames);
        if (rewrite(pairing, &pairing->first, old, new, rule))
            continue;
        if (rewrite(pairing, &pairing->second, old, new, rule) ||
            (!rewrite_paths(pairing, &pairing->first, old, new, rule) &&
             rewrite_paths(pairing, &pairing->second, old, new, rule)))
            *rename = (Rename){rename->new, rename->old, false, 0};
    }
    return true;
}

static const char *find_part(const char *key, const char *part) {
    const char *at = strstr(key, part);
    while (at && at != key && at[-1] != '.')
        at = strstr(at + 1, part);
    return at;
}

static bool has_part(const Side *side, const char *part) {
    for (int i = 0; i < side->single.count; i++)
        if (find_part(side->keys[side->single.items[i]], part))
            return true;
    return false;
}

static void strip(Pairing *pairing, Side *side, const char *wrapper, uint64_t rule) {
    Text bare = {0};
    for (int i = 0; i < side->single.count; i++) {
        int tensor = side->single.items[i];
        const char *rest = side->keys[tensor];
        text_clear(&bare);
        for (const char *at; (at = find_part(rest, wrapper)); rest = at + strlen(wrapper))
            text_append(&bare, rest, at - rest);
        if (rest != side->keys[tensor]) {
            side->keys[tensor] = arena_printf(&pairing->arena, "%s%s", text_string(&bare), rest);
            side->rules[tensor] |= rule;
        }
    }
    text_free(&bare);
}

/* A wrapper that both have is left for last: it is rarely what keeps them apart. */
static void strip_wrappers(Pairing *pairing, bool shared) {
    Side *first = &pairing->first;
    Side *second = &pairing->second;
    for (const char *const *wrapper = wrapper_prefixes; *wrapper; wrapper++) {
        bool in_first = has_part(first, *wrapper);
        bool in_second = has_part(second, *wrapper);
        bool in_both = in_first && in_second;
        if (in_both != shared)
            continue;
        if (in_first)
            strip(pairing, first, *wrapper, add_rule(pairing, *wrapper, "", true));
        if (in_second)
            strip(pairing, second, *wrapper, add_rule(pairing, "", *wrapper, true));
    }
    match(pairing, "", "", 0);
}

typedef struct {
    const char *text;
    int count;
} Prefix;

typedef VEC(Prefix) Prefixes;

static int by_commonest(const void *a, const void *b) {
    const Prefix *left = a;
    const Prefix *right = b;
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : strcmp(left->text, right->text);
}

static int voter_step(const Side *side) {
    return side->single.count / VOTERS + 1;
}

/* "" and the commonest starts of keys. None has a layer's number: layer 3 is not layer 4 renamed.
 */
static Prefixes common_prefixes(Pairing *pairing, const Side *side) {
    Prefixes prefixes = {0};
    Map seen = {0};
    vec_push(&prefixes, {"", side->single.count + 1});
    for (int i = 0; i < side->single.count; i += voter_step(side)) {
        const char *key = side->keys[side->single.items[i]];
        const char *part = key;
        for (int depth = 0; depth < PREFIX_DEPTH && !text_is_digit(*part); depth++) {
            const char *dot = strchr(part, '.');
            if (!dot)
                break;
            part = dot + 1;
            int *index = map_entry(&seen, 0, key, part - key);
            if (*index == NONE) {
                *index = prefixes.count;
                vec_push(&prefixes, {arena_substring(&pairing->arena, key, part - key), 0});
            }
            prefixes.items[*index].count++;
        }
    }
    map_free(&seen);
    qsort(prefixes.items, prefixes.count, sizeof(Prefix), by_commonest);
    prefixes.count = MIN(prefixes.count, PREFIXES);
    return prefixes;
}

/* A weight that an exporter has renamed may be transposed too, and so may a kernel. */
static bool could_be_one(const Pairing *pairing, const Tensor *first, const Tensor *second) {
    const Array *a = tensor_form(first);
    const Array *b = tensor_form(second);
    if (pairing->has_common_keys && (first->kind == KIND_ARRAY) != (second->kind == KIND_ARRAY))
        return false; /* such as the average of the parameters, which has their names */
    bool may_be_turned = first->aliased || second->aliased || pairing->has_common_keys;
    return array_same_shape(a, b) || (may_be_turned && a->count == b->count);
}

/* About how many pairs of one shape the rename would make. */
static int count_votes(Pairing *pairing, const char *old, const char *new, Text *key) {
    const Side *first = &pairing->first;
    const Side *second = &pairing->second;
    int votes = 0;
    int step = voter_step(first);
    for (int i = 0; i < first->single.count; i += step) {
        int a = first->single.items[i];
        if (!text_starts(first->keys[a], old))
            continue;
        text_clear(key);
        text_add(key, new);
        text_add(key, first->keys[a] + strlen(old));
        int b = map_get(&second->by_key, text_string(key));
        if (b != NONE &&
            could_be_one(pairing, model_tensor(first->model, a), model_tensor(second->model, b)))
            votes += step;
    }
    return votes;
}

/* Adding or dropping a prefix is common. Swapping one for another has to explain most of a model,
 * or a removed "head.weight" would be taken for an added "fc.weight". */
static bool is_convincing(const Pairing *pairing, const char *old, const char *new, int votes) {
    int smaller = MIN(pairing->first.total, pairing->second.total);
    if (*old && *new)
        return votes > 2 && 2 * votes > smaller;
    bool one_is_enough = smaller == 1 || wrapper_is_base_model(*old ? old : new);
    return votes >= (one_is_enough ? 1 : 2);
}

static bool infer_prefix(Pairing *pairing) {
    Prefixes olds = common_prefixes(pairing, &pairing->first);
    Prefixes news = common_prefixes(pairing, &pairing->second);
    Rename best = {0};
    Text key = {0};
    index_side(&pairing->second);
    for (int i = 0; i < olds.count; i++)
        for (int j = 0; j < news.count; j++) {
            const char *old = olds.items[i].text;
            const char *new = news.items[j].text;
            int votes = count_votes(pairing, old, new, &key);
            if (votes > best.tensors && is_convincing(pairing, old, new, votes))
                best = (Rename){old, new, true, votes};
        }
    if (best.tensors)
        match(pairing, best.old, best.new, add_rule(pairing, best.old, best.new, true));
    text_free(&key);
    vec_free(&olds);
    vec_free(&news);
    return best.tensors > 0;
}

/* An exporter's scopes can differ from the names of the parameters. One that has kept its name,
 * such as a bias, then tells what the checkpoint calls the module. */
static const char *name_for_pairing(const Model *model, const Tensor *tensor, Text *scratch) {
    enum { NEIGHBOURS = 8 };
    if (!exported_is_renamed(tensor))
        return tensor_peek_name(tensor, scratch);
    const Module *module = model_module(model, tensor->module);
    for (int at = module->first; at < MIN(module->own, module->first + NEIGHBOURS); at++) {
        const Tensor *named = model_tensor(model, model->order[at]);
        if (named->aliased || named->label_is_path || named->piece_of != NONE)
            continue;
        text_clear(scratch);
        tensor_add_path(scratch, named);
        text_truncate(scratch, scratch->length - strlen(named->label));
        text_add(scratch, tensor->label);
        return scratch->data;
    }
    return tensor_peek_name(tensor, scratch);
}

static void start_side(Pairing *pairing, Side *side, const Model *model) {
    side->model = model;
    side->keys = arena_array(&pairing->arena, const char *, model_tensor_count(model));
    side->rules = arena_array(&pairing->arena, uint64_t, model_tensor_count(model));
    Text scratch = {0};
    for (int at = 0; at < model_tensor_count(model); at++) {
        int i = model->order[at];
        const Tensor *tensor = model_tensor(model, i);
        if (tensor->piece_of != NONE)
            continue;
        side->has_aliases |= tensor->aliased;
        side->keys[i] = plain_name(pairing, tensor, name_for_pairing(model, tensor, &scratch));
        vec_push(&side->single, i);
    }
    text_free(&scratch);
    side->total = side->single.count;
}

/* A bare array has no name but that of its file. */
static void equate_bare_arrays(Pairing *pairing) {
    Side *first = &pairing->first;
    Side *second = &pairing->second;
    bool bare = text_ends(first->model->source, ".npy") || text_ends(second->model->source, ".npy");
    if (bare && first->total == 1 && second->total == 1)
        first->keys[first->single.items[0]] = second->keys[second->single.items[0]];
}

/* Others have two layers for a separable convolution, so neither kernel is its weight. */
static bool is_separable(const Model *model, int tensor) {
    const char *type = model_module(model, model_tensor(model, tensor)->module)->type;
    return type && text_starts(type, "Separable") && leaf_is_kernel(model_tensor(model, tensor));
}

static void key_in_common(Pairing *pairing, Side *side) {
    for (int i = 0; i < side->single.count; i++) {
        const char **key = &side->keys[side->single.items[i]];
        if (!is_separable(side->model, side->single.items[i]))
            *key = diff_common_key(&pairing->arena, *key);
    }
}

static void infer(Pairing *pairing) {
    pairing->has_common_keys = diff_kernel_side(pairing->diff) != NONE;
    if (pairing->has_common_keys) {
        key_in_common(pairing, &pairing->first);
        key_in_common(pairing, &pairing->second);
    }
    strip_wrappers(pairing, false);
    strip_wrappers(pairing, true);
    while (pairing->diff->renames.count < MOST_RULES && infer_prefix(pairing))
        continue;
}

static void key_by_paths(Pairing *pairing, Side *side) {
    Text scratch = {0};
    for (int i = 0; i < side->single.count; i++) {
        int index = side->single.items[i];
        const Tensor *tensor = model_tensor(side->model, index);
        if (side->rules[index] & pairing->given)
            continue;
        side->keys[index] = plain_name(pairing, tensor, tensor_peek_path(tensor, &scratch));
        side->rules[index] = 0;
    }
    text_free(&scratch);
}

/* A quantizer or an optimiser may lose the module that an alias is from, and keep the path. This
 * comes last, since another export may give the same made-up path to another weight. */
static void match_paths(Pairing *pairing) {
    if (!pairing->first.has_aliases && !pairing->second.has_aliases)
        return;
    key_by_paths(pairing, &pairing->first);
    key_by_paths(pairing, &pairing->second);
    match(pairing, "", "", 0);
}

static Renamed *list_renamed(Pairing *pairing, const Side *side) {
    Renamed *renamed = arena_array(&pairing->diff->arena, Renamed, model_tensor_count(side->model));
    for (int i = 0; i < model_tensor_count(side->model); i++)
        if (side->rules[i])
            renamed[i] =
                (Renamed){arena_string(&pairing->diff->arena, side->keys[i]), side->rules[i]};
    return renamed;
}

/* Pairs that a rename made with a GGUF file are made again by their roles, so that the converter's
 * changes are undone. */
static void leave_to_roles(Pairing *pairing, int converted) {
    Diff *diff = pairing->diff;
    const Model *model = diff_model(diff, converted);
    for (int i = 0; i < model_tensor_count(diff->first); i++) {
        int pair[SIDES] = {i, pairing->partners[i]};
        if (pair[SIDE_SECOND] == NONE || !(diff->renamed[SIDE_FIRST][i].name ||
                                           diff->renamed[SIDE_SECOND][pair[SIDE_SECOND]].name))
            continue;
        const Tensor *tensor = model_tensor(model, pair[converted]);
        Slot slot = role_of_tensor(model, tensor).slot;
        if (slot == SLOT_NONE || slot >= SLOT_ADAPTER)
            continue;
        for (int side = 0; side < SIDES; side++)
            diff->renamed[side][pair[side]] = (Renamed){tensor_path(tensor), 0};
        pairing->partners[i] = NONE;
    }
}

static void drop_idle_renames(Diff *diff) {
    int kept = 0;
    for (int i = 0; i < diff->renames.count; i++) {
        Rename rename = diff->renames.items[i];
        if (rename.tensors || !rename.inferred)
            diff->renames.items[kept++] = rename;
    }
    diff->renames.count = kept;
}

static void free_side(Side *side) {
    vec_free(&side->single);
    map_free(&side->by_key);
}

bool diff_pair_names(Diff *diff, const DiffOptions *options, int *partners, Error *error) {
    Pairing pairing = {.diff = diff, .partners = partners};
    fill_with_none(partners, model_tensor_count(diff->first));
    start_side(&pairing, &pairing.first, diff->first);
    start_side(&pairing, &pairing.second, diff->second);
    bool ok = apply_given(&pairing, options, error);
    int converted = ok && pairing.given ? diff_understood_side(diff) : NONE;
    if (converted != NONE) {
        diff->renamed[SIDE_FIRST] = list_renamed(&pairing, &pairing.first);
        diff->renamed[SIDE_SECOND] = list_renamed(&pairing, &pairing.second);
    }
    if (ok) {
        equate_bare_arrays(&pairing);
        match(&pairing, "", "", 0);
        infer(&pairing);
        match_paths(&pairing);
    }
    if (converted != NONE)
        leave_to_roles(&pairing, converted);
    drop_idle_renames(diff);
    free_side(&pairing.first);
    free_side(&pairing.second);
    arena_free(&pairing.arena);
    return ok;
}
