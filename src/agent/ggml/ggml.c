#include "agent/ggml/ggml.h"

#include "agent/ggml/host.h"
#include "agent/ggml/output.h"

Ggml ggml;

enum { OBJECT_HEADER_BYTES = 32 };

#define GGML_ROW(prefix, name, ...) {#prefix #name, (void **)&ggml.name},
static const struct {
    const char *name;
    void **address;
} functions[] = {GGML_FUNCTIONS(GGML_ROW)};

static bool is_transposed(const GgmlTensor *view, const GgmlTensor *base) {
    bool has_sizes = view->ne[0] == 5 && view->ne[1] == 3 && view->nb[0] == 6 && view->nb[1] == 2;
    bool has_links = view->src[0] == base && !view->src[1] && view->view_src == base;
    return view->type == GGML_F16 && has_sizes && has_links && view->op && !base->op;
}

/* Has ggml make two tensors, and looks for what it must have written. */
static bool tensors_are_as_declared(void) {
    if (ggml.tensor_overhead() != sizeof(GgmlTensor) + OBJECT_HEADER_BYTES)
        return false;
    _Alignas(64) char memory[4096];
    GgmlContext *context = ggml.init((GgmlOptions){sizeof memory, memory, false});
    if (!context)
        return false;
    GgmlTensor *base = ggml.new_tensor_2d(context, GGML_F16, 3, 5);
    GgmlTensor *view = ggml.transpose(context, base);
    ggml.set_input(base);
    bool same = is_transposed(view, base) && base->flags == GGML_FLAG_INPUT &&
                ggml.get_name(view) == view->name && ggml.get_data(view) == view->data;
    ggml.free(context);
    return same;
}

static bool traits_are_as_declared(void) {
    enum { Q8_0 = 8 };
    const GgmlTraits *traits = ggml.get_type_traits(Q8_0);
    return traits->block_elements == 32 && traits->block_bytes == 34 && traits->to_float;
}

bool ggml_bind(void *library, Error *error) {
    for (int i = 0; i < COUNT_OF(functions); i++) {
        *functions[i].address = host_symbol(library, functions[i].name);
        if (!*functions[i].address)
            return fail(error, "this ggml has no %s", functions[i].name);
    }
    if (strncmp(ggml.version(), "0.", 2) != 0)
        return fail(error, "ggml %s is newer than this release knows", ggml.version());
    if (!tensors_are_as_declared() || !traits_are_as_declared())
        return fail(error, "ggml %s lays out its tensors in a way that this release does not know",
                    ggml.version());
    return true;
}

GgmlBuffer *tensor_buffer(const GgmlTensor *tensor) {
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}

bool tensor_is_op(const GgmlTensor *tensor, const char *op) {
    return strcmp(ggml.op_desc(tensor), op) == 0;
}

bool tensor_is_of_weights(const GgmlTensor *tensor) {
    GgmlBuffer *buffer = tensor_buffer(tensor);
    return buffer && ggml.buffer_get_usage(buffer) == GGML_USAGE_WEIGHTS;
}

bool tensor_is_in_memory(const GgmlTensor *tensor) {
    GgmlBuffer *buffer = tensor_buffer(tensor);
    return buffer && tensor->data && ggml.buffer_is_host(buffer);
}

bool graph_marks_computed(GgmlGraph *graph) {
    for (int i = ggml.graph_n_nodes(graph) - 1; i >= 0; i--)
        if (ggml.graph_node(graph, i)->flags & GGML_FLAG_COMPUTE)
            return true;
    return false;
}

void tensor_device(const GgmlTensor *tensor, char device[DEVICE_BYTES]) {
    GgmlBuffer *buffer = tensor_buffer(tensor);
    *device = '\0';
    if (!buffer)
        return;
    GgmlDevice *owner = ggml.buft_get_device(ggml.buffer_get_type(buffer));
    const char *name = owner && !ggml.buffer_is_host(buffer) ? ggml.dev_name(owner) : "CPU";
    int letters = (int)strcspn(name, "0123456789");
    print_within(device, DEVICE_BYTES, "%.*s%s%s", letters, name, name[letters] ? ":" : "",
                 name + letters);
    for (char *at = device; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
}
