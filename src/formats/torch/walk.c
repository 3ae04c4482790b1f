#include "formats/torch/walk.h"

#include "base/number.h"
#include "formats/strings.h"
#include "formats/torch/megatron.h"
#include "formats/torch/numpy.h"
#include "formats/torch/rebuild.h"
#include "formats/torch/script.h"

#include <math.h>

enum {
    ALWAYS_LISTED = 16,
    STEP_BYTES = 16,
    META_BYTES = 80,
    EXPANSION_FACTOR = 4,   /* how much larger than its pickle a model ordinarily is, at most */
    SMALL_BYTES = 16 << 10, /* an object this small is shown again wherever it appears */
};

enum { MARK_OPEN = 1, MARK_SEEN = 2, MARK_ONCE = 4, MARK_HOLDS_TENSORS = 8 };

bool walk_spend(Walker *walker, int64_t bytes) {
    walker->budget -= MIN(bytes, walker->budget);
    return walker->budget ||
           fail(walker->error, "its pickle repeats its values past the limit of %s bytes",
                number_grouped(LIMIT_PICKLE_EXPANSION).text);
}

Module *walk_module_here(Walker *walker) {
    Model *model = walker->load->model;
    Text path = {0};
    text_addf(&path, "%s%s", walker->load->part->prefix, text_string(&walker->path));
    if (path.length && !walker->path.length)
        text_truncate(&path, path.length - 1);
    int module = model_add_module(model, text_string(&path));
    text_free(&path);
    return model_edit_module(model, module);
}

/* A list that loses items to the tensors becomes a group, so that the rest keep their numbers. */
static void number_items(Arena *arena, Meta *list) {
    int index = 0;
    for (Meta *item = list->first; item; item = item->next)
        item->key = arena_printf(arena, "%d", index++);
    list->kind = META_GROUP;
}

static Meta *meta_of(Walker *walker, Place *place) {
    const Pickled *value = place->value;
    if (!place->meta && value->kind == PICKLE_OBJECT)
        place->meta = walk_add_meta(walker, place, META_GROUP, pickle_class(value));
    else if (!place->meta)
        place->meta = walk_add_meta(walker, place, value->keyed ? META_GROUP : META_LIST, NULL);
    return place->meta;
}

Meta *walk_add_meta(Walker *walker, Place *place, MetaKind kind, const char *text) {
    Arena *arena = &walker->load->model->arena;
    if (place->scope.is_private)
        return NULL;
    Meta *parent = place->outer ? meta_of(walker, place->outer) : walker->load->part->metadata;
    if (parent->kind == META_LIST && parent->count != place->index)
        number_items(arena, parent);
    int64_t cost = META_BYTES + (text ? (int64_t)strlen(text) : 0);
    walker->budget -= MIN(cost, walker->budget);
    return meta_add(arena, parent, parent->kind == META_LIST ? NULL : place->key, kind, text);
}

static Scope scope_inside(const Place *place) {
    Scope scope = place->scope;
    if (pickle_field(place->value, "param_groups") && pickle_field(place->value, "state")) {
        scope.kind = KIND_ARRAY;
        scope.kind_guessed = false;
    }
    return scope;
}

/* Once lists have filled their share of the metadata, their later items only yield tensors, and
 * the first number that is not finite: that is where a history of losses goes wrong. */
static bool walk_items(Walker *walker, Place *place, const Pickled *items, Scope scope) {
    int step = items->keyed ? 2 : 1;
    bool seeks_non_finite = false;
    for (int at = 0; at < items->count; at += step) {
        if (!items->keyed && !scope.is_private && ++walker->listed > LIMIT_LISTED_ITEMS &&
            at >= ALWAYS_LISTED) {
            scope.is_private = true;
            seeks_non_finite = true;
            if (place->meta)
                walker->shortened++;
        }
        Pickled *item = items->items[at + step - 1];
        Scope own = scope;
        if (seeks_non_finite && item->kind == PICKLE_REAL && !isfinite(item->real)) {
            own.is_private = false;
            seeks_non_finite = false;
        }
        if (!walk_item(walker, place, items->keyed ? items->items[at] : NULL, at / step, item, own))
            return false;
    }
    return true;
}

static bool walk_named(Walker *walker, Place *place, const char *name, Pickled *value,
                       Scope scope) {
    Pickled key = {PICKLE_TEXT, .text = name, .length = (int64_t)strlen(name), .offset = NONE};
    return walk_item(walker, place, &key, 0, value, scope);
}

/* An object of any class: its arguments, its items and its attributes. */
static bool walk_object(Walker *walker, Place *place) {
    Scope scope = scope_inside(place);
    const PickleCall *call = place->value->call;
    Pickled *attributes = pickle_attributes(place->value);
    if (numpy_objects(place->value))
        return walk_items(walker, place, numpy_objects(place->value), scope);
    bool alone = !place->value->count && !call->state;
    if (call->maker->kind == PICKLE_OBJECT &&
        !walk_named(walker, place, "__callable__", call->maker, scope))
        return false;
    if (alone)
        return walk_items(walker, place, call->arguments, scope);
    if ((call->arguments->count &&
         !walk_named(walker, place, "__args__", call->arguments, scope)) ||
        !walk_items(walker, place, place->value, scope))
        return false;
    if (attributes || (pickle_item(call->state, 0) && !place->value->count))
        return walk_items(walker, place, attributes ? attributes : call->state, scope);
    return !call->state || walk_named(walker, place, "__state__", call->state, scope);
}

static bool walk_container(Walker *walker, Place *place) {
    Model *model = walker->load->model;
    Pickled *value = place->value;
    int tensors = model_tensor_count(model);
    int loops = walker->loops;
    int64_t budget = walker->budget;
    bool is_object = value->kind == PICKLE_OBJECT;
    bool module = !place->scope.only_mentions_tensors && is_module(walker, value);
    value->marks |= MARK_OPEN;
    bool ok;
    if (module)
        ok = walk_module(walker, place);
    else if (is_object)
        ok = walk_object(walker, place);
    else
        ok = walk_items(walker, place, value, scope_inside(place));
    value->marks &= ~MARK_OPEN;
    bool holds_tensors = model_tensor_count(model) > tensors;
    if (holds_tensors)
        value->marks |= MARK_HOLDS_TENSORS;
    else if (!module)
        meta_of(walker, place);
    if (is_object && !module && *pickle_class(value) && (holds_tensors || !walker->path.length))
        walk_module_here(walker)->type =
            arena_string(&model->arena, text_after_last(pickle_class(value), '.'));
    bool has_loop = walker->loops > loops;
    bool is_long = !holds_tensors && budget - walker->budget > SMALL_BYTES;
    if (is_object && !module && !place->scope.is_private && (has_loop || is_long))
        value->marks |= MARK_ONCE;
    return ok;
}

/* Objects refer back to their owners all the time. Lists and dicts alone do not. */
static void note_loop(Walker *walker, Place *place) {
    const Place *at = place->outer;
    while (at && at->value != place->value && at->value->kind != PICKLE_OBJECT)
        at = at->outer;
    walker->contains_itself |= at && at->value->kind != PICKLE_OBJECT && !place->scope.is_private;
    walker->loops++;
    walk_add_meta(walker, place, META_TEXT, "(a value that contains this one)");
}

static bool is_listed_elsewhere(const Place *place) {
    const Pickled *value = place->value;
    return place->scope.in_attribute && value->marks & MARK_SEEN &&
           (place->scope.is_private || value->kind >= PICKLE_OBJECT ||
            value->marks & MARK_HOLDS_TENSORS);
}

static bool walk_value(Walker *walker, Place *place) {
    Pickled *value = place->value;
    bool taken = false;
    if (!walk_spend(walker, STEP_BYTES + (int64_t)strlen(place->key)) ||
        !progress_step(walker->load->progress, 0, walker->error))
        return false;
    if (is_listed_elsewhere(place))
        return true;
    if (is_tensor(walker, value)) {
        if (place->scope.only_mentions_tensors) {
            walk_add_meta(walker, place, META_TEXT, "(a tensor; name the file to open it)");
            return true;
        }
        value->marks |= MARK_SEEN;
        return walk_tensor(walker, place);
    }
    if (!is_module(walker, value) && !walk_plain(walker, place, &taken))
        return false;
    if (taken)
        return true;
    if (value->marks & MARK_OPEN) {
        note_loop(walker, place);
    } else if (value->marks & MARK_ONCE) {
        walk_add_meta(walker, place, META_TEXT, "(the same object as above)");
    } else if (place->depth >= LIMIT_NESTING) {
        walker->too_deep |= !place->scope.is_private;
    } else {
        value->marks |= MARK_SEEN;
        return walk_container(walker, place);
    }
    return true;
}

/* A random generator's state, or DeepSpeed's second copy of the frozen weights. */
static bool names_no_weights(const char *key) {
    return strstr(key, "rng_state") || text_starts(key, "random_state") ||
           text_equal(key, "frozen_param_fragments");
}

bool walk_item(Walker *walker, Place *outer, const Pickled *key, int index, Pickled *value,
               Scope scope) {
    Text label = {0};
    if (key && key->kind == PICKLE_TEXT)
        strings_add_counted(&label, key->text,
                            key->offset == NONE ? (size_t)key->length : strlen(key->text));
    else if (!key || !pickle_add_repr(&label, key))
        text_add_int(&label, index);
    Place place = {outer, value, text_string(&label), index, outer->depth + 1, scope, NULL};
    if (scope.kind == KIND_UNRECORDED && names_no_weights(place.key)) {
        place.scope.kind = KIND_ARRAY;
        place.scope.kind_guessed = true;
    }
    size_t length = walker->path.length;
    text_add(&walker->path, length ? "." : "");
    text_add(&walker->path, place.key);
    bool ok = walk_value(walker, &place);
    text_truncate(&walker->path, length);
    text_free(&label);
    return ok;
}

/* What could not be walked is a problem or, with no tensor to show, the reason for a refusal. */
static bool report_gaps(Walker *walker) {
    Load *load = walker->load;
    if (walker->shortened)
        model_add_note(load->model,
                       "%s: the metadata leaves out the end of %s, past the limit of %s items",
                       load->bytes->name, number_counted(walker->shortened, "long list").text,
                       number_grouped(LIMIT_LISTED_ITEMS).text);
    if (script_gap(walker->script))
        model_add_note(load->model, "%s; the kinds of its classes' tensors are guessed",
                       script_gap(walker->script));
    if (walker->archive->needed)
        load_report_cut(load->model, load->bytes, walker->archive->needed, walker->cut);
    if (walker->too_deep)
        error_set(walker->error, "its pickle nests past the limit of %d levels", LIMIT_NESTING);
    else if (walker->contains_itself)
        error_set(walker->error, "its pickle has a list or dict that contains itself");
    else
        return true;
    if (model_tensor_count(load->model) == walker->first_tensor)
        return false;
    model_add_problem(load->model, "%s: %s", load->bytes->name, walker->error->text);
    return true;
}

static const char *file_stem(Arena *arena, const char *path) {
    const char *name = text_after_last(path, '/');
    const char *dot = strrchr(name, '.');
    return arena_substring(arena, name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
}

void walk_begin(Walker *walker, Load *load, Archive *archive, Error *error) {
    *walker = (Walker){
        .load = load,
        .archive = archive,
        .error = error,
        .first_tensor = model_tensor_count(load->model),
        .budget =
            LIMIT_PICKLE_EXPANSION - archive->expansion + EXPANSION_FACTOR * archive->pickle.memory,
        .script = script_open(archive->zip),
    };
}

bool walk_pickle(Walker *walker, const char *name, Scope scope) {
    Load *load = walker->load;
    Archive *archive = walker->archive;
    if (archive->pickle.root)
        archive_record_imports(archive, load->model, load->file);
    text_clear(&walker->path);
    text_add(&walker->path, name);
    Place top = {.value = archive->pickle.root,
                 .key = *name ? name : file_stem(&archive->scratch, load->bytes->name),
                 .scope = scope,
                 .meta = *name ? NULL : load->part->metadata};
    return walk_value(walker, &top);
}

bool walk_next_pickle(Walker *walker, Bytes *source) {
    Archive *archive = walker->archive;
    if (!archive_read_pickle(archive, source, 0, walker->error))
        return false;
    archive_record_imports(archive, walker->load->model, walker->load->file);
    walker->budget += EXPANSION_FACTOR * archive->pickle.memory;
    return true;
}

bool walk_end(Walker *walker, bool ok) {
    Archive *archive = walker->archive;
    ok = ok && report_gaps(walker);
    archive->expansion = MAX(archive->expansion, LIMIT_PICKLE_EXPANSION - walker->budget);
    script_close(walker->script);
    text_free(&walker->path);
    map_free(&walker->ties);
    map_free(&walker->embedded_keys);
    vec_free(&walker->embedded);
    return ok;
}

bool walk_archive(Load *load, Archive *archive, const char *name, Error *error) {
    Walker walker;
    walk_begin(&walker, load, archive, error);
    return walk_end(&walker, walk_pickle(&walker, name, (Scope){.kind = KIND_UNRECORDED}));
}

static void free_arena(void *arena) {
    arena_free(arena);
    free(arena);
}

static bool holds_nothing(const Pickled *root) {
    return pickle_is(root, PICKLE_LIST) && root->count == 1 &&
           pickle_is(root->items[0], PICKLE_NONE);
}

/* Megatron saves a list of one None for each layer that has no extra state. */
static bool walk_part(Load *load, Archive *archive, const char *name, Error *error) {
    if (!megatron_names_object(name))
        return walk_archive(load, archive, name, error);
    if (holds_nothing(archive->pickle.root))
        return true;
    Walker walker;
    walk_begin(&walker, load, archive, error);
    return walk_end(&walker, walk_pickle(&walker, name, (Scope){.kind = KIND_ARRAY}));
}

bool torch_load_part(Load *load, Bytes *bytes, const char *name, int64_t *expansion, Error *error) {
    Model *model = load->model;
    Archive archive = {.arena = mem_new(Arena),
                       .bytes = bytes,
                       .progress = load->progress,
                       .expansion = *expansion};
    int tensors = model_tensor_count(model);
    bool ok = archive_open(&archive, "data", error) && walk_part(load, &archive, name, error);
    *expansion = archive.expansion;
    archive_close(&archive);
    /* A folder has thousands of parts that hold one number each: those need not stay open. */
    if (model_tensor_count(model) > tensors)
        arena_defer(&model->arena, free_arena, archive.arena);
    else
        free_arena(archive.arena);
    return ok;
}
