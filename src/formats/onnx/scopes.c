/* The module that a node came from, as exporters record it. */
#include "formats/onnx/reading.h"
#include "formats/strings.h"

/* The module at a dotted path below `module`. Past a limit, the deepest that there is. */
static int descend(Reading *reading, int module, const char *path, const char *end) {
    while (path < end) {
        const char *dot = memchr(path, '.', end - path);
        size_t length = (dot ? dot : end) - path;
        int child = length ? model_add_child(reading->model, module, path, length) : NONE;
        if (child != NONE)
            module = child;
        path += length + 1;
    }
    return module;
}

/* Keeps those levels of the last node's scope that this one starts with. */
static ScopeLevel keep_shared_levels(Reading *reading, const char *scope, size_t length) {
    for (; reading->last_levels.count; reading->last_levels.count--) {
        ScopeLevel level = *vec_last(&reading->last_levels);
        if (level.end <= length && memcmp(scope, reading->last_scope.data, level.end) == 0)
            return level;
    }
    return (ScopeLevel){.module = reading->root};
}

/* In "/layer1/layer1.0/", the numbered child repeats its container's name. */
static ScopeLevel read_level(Reading *reading, const char *scope, ScopeLevel outer) {
    const char *label = scope + outer.end;
    const char *slash = strchr(label, '/');
    size_t outer_length = outer.end ? outer.end - 1 - outer.start : 0;
    bool repeats = outer_length && outer_length < (size_t)(slash - label) &&
                   label[outer_length] == '.' &&
                   memcmp(label, scope + outer.start, outer_length) == 0;
    int module = descend(reading, outer.module, repeats ? label + outer_length : label, slash);
    return (ScopeLevel){outer.end, slash + 1 - scope, module};
}

/* "/layer1/layer1.0/conv1/Conv". TensorFlow's converters write such names too, and join those of
 * fused nodes with semicolons. */
static int module_of_name(Reading *reading, const char *name) {
    const char *last_slash = text_find_last(name, '/', text_find_or_end(name, ';') - name);
    if (!last_slash)
        return UNSCOPED;
    size_t length = last_slash + 1 - name;
    ScopeLevel level = keep_shared_levels(reading, name, length);
    if (level.end == length)
        return level.module;
    while (level.end < length) {
        level = read_level(reading, name, level);
        if (reading->last_levels.count < LIMIT_NESTING)
            vec_push(&reading->last_levels, level);
    }
    text_clear(&reading->last_scope);
    text_append(&reading->last_scope, name, length);
    return level.module;
}

/* ": pkg.Net/fc: torch.nn.Linear/addmm: aten.addmm.default": each module's whole path and its
 * class, and last the op. */
static int module_of_namespace(Reading *reading, const char *text) {
    int module = reading->root;
    for (const char *slash; (slash = strchr(text, '/')); text = slash + 1) {
        const char *colon = memmem(text, slash - text, ": ", 2);
        if (!colon)
            continue;
        /* What torch.export writes for an op that no module ran. */
        if (text_starts(text, "_empty_nn_module_stack"))
            continue;
        module = descend(reading, reading->root, text, colon);
        const char *dot = text_find_last(colon, '.', slash - colon);
        const char *type = dot ? dot + 1 : colon + 2;
        if (!model_module(reading->model, module)->type && type < slash)
            model_edit_module(reading->model, module)->type =
                onnx_keep_word(reading, type, slash - type);
    }
    return module;
}

static const char *place_of_trace(Reading *reading, const char *trace) {
    Text *place = &reading->scratch;
    text_clear(place);
    return strings_add_place(place, trace) ? onnx_keep_word(reading, place->data, place->length)
                                           : NULL;
}

void onnx_read_scope(Reading *reading, Op *op) {
    op->module = UNSCOPED;
    for (int i = 0; i < reading->properties.count; i++) {
        Span key;
        Span value;
        onnx_read_entry(reading, reading->properties.items[i], &key, &value);
        const char *name = wire_text(reading->wire, key);
        if (text_equal(name, "namespace"))
            op->module = module_of_namespace(reading, wire_text(reading->wire, value));
        else if (text_equal(name, "pkg.torch.onnx.stack_trace"))
            op->place = place_of_trace(reading, wire_text(reading->wire, value));
    }
    if (op->module == UNSCOPED)
        op->module = module_of_name(reading, op->name);
}
