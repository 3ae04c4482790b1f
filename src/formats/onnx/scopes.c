/* The module that a node came from, as exporters record it. */
#include "formats/onnx/reading.h"
#include "formats/strings.h"

/* The module at a dotted path below `module`. Past a limit, the deepest that there is. */
static int descend(Reading *reading, int module, const char *path, const char *end) {
    for (const char *dot; path < end; path = dot + 1) {
        dot = memchr(path, '.', end - path);
        dot = dot ? dot : end;
        int child = dot > path ? model_add_child(reading->model, module, path, dot - path) : NONE;
        module = child == NONE ? module : child;
    }
    return module;
}

/* "/layer1/layer1.0/conv1/Conv": a numbered child repeats its container's name. TensorFlow's
 * converters write such names too, and join those of fused nodes with semicolons. */
static int module_of_name(Reading *reading, const char *name) {
    const char *end = memrchr(name, '/', strchrnul(name, ';') - name);
    if (!end)
        return UNSCOPED;
    Text *last = &reading->last_scope;
    if (last->length == (size_t)(end + 1 - name) && memcmp(name, last->data, last->length) == 0)
        return reading->last_module;
    int module = reading->root;
    const char *outer = name;
    size_t outer_length = 0;
    for (const char *at = name, *slash; at < end; at = slash + 1) {
        slash = strchr(at, '/');
        bool repeats = outer_length && outer_length < (size_t)(slash - at) &&
                       at[outer_length] == '.' && memcmp(at, outer, outer_length) == 0;
        module = descend(reading, module, repeats ? at + outer_length : at, slash);
        outer = at;
        outer_length = slash - at;
    }
    text_clear(last);
    text_append(last, name, end + 1 - name);
    return reading->last_module = module;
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
        const char *dot = memrchr(colon, '.', slash - colon), *type = dot ? dot + 1 : colon + 2;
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
        Span key, value;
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
