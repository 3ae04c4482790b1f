/* Keras 3 stores a layer's variables by number, so only its class can name them. */
#include "architecture/words.h"
#include "formats/keras/classes.h"

static const char *const renorm_statistics[] = {"moving_stddev", "renorm_mean", "renorm_stddev"};

typedef struct {
    Slot items[MOST_SLOTS + COUNT_OF(renorm_statistics)];
    int count;
} Slots;

/* Without those that its config leaves out. One that the config asks for is no longer optional. */
static Slots slots_of(const Layer *layer, const Class *class) {
    Slots slots = {0};
    for (int i = 0; i < MOST_SLOTS && class->slots[i].name; i++) {
        Slot slot = class->slots[i];
        const cJSON *argument = slot.argument ? json_get(layer->config, slot.argument) : NULL;
        if (argument)
            slot.argument = NULL;
        bool is_shift = text_equal(slot.name, "beta");
        if (is_shift && cJSON_IsTrue(json_get(layer->config, "rms_scaling")))
            continue;
        if (!cJSON_IsFalse(argument) && !cJSON_IsNull(argument))
            slots.items[slots.count++] = slot;
    }
    bool has_renorm = cJSON_IsTrue(json_get(layer->config, "renorm"));
    for (int i = 0; has_renorm && i < COUNT_OF(renorm_statistics); i++)
        slots.items[slots.count++] = (Slot){renorm_statistics[i], ANY_RANK, .is_statistic = true};
    return slots;
}

/* Where some are left out, only those before the first optional one and after the last are sure. */
static const Slot *slot_at(const Slots *slots, int count, int position) {
    int first_optional = slots->count;
    int last_optional = NONE;
    int needed = 0;
    for (int i = 0; i < slots->count; i++) {
        if (slots->items[i].argument) {
            first_optional = MIN(first_optional, i);
            last_optional = i;
        } else {
            needed++;
        }
    }
    if (count < needed || count > slots->count)
        return NULL;
    if (count == slots->count || position < first_optional)
        return &slots->items[position];
    int from_end = position + slots->count - count;
    return from_end > last_optional ? &slots->items[from_end] : NULL;
}

static bool numbers_fit(const Layer *layer, const Slots *slots) {
    int position = 0;
    for (const Variable *at = layer->variables; at; at = at->next, position++) {
        const Slot *slot = slot_at(slots, layer->variable_count, position);
        int64_t number;
        if (!text_to_int(at->name, &number) || number != position)
            return false;
        if (slot && slot->rank != ANY_RANK && slot->rank != at->traits.array.rank)
            return false;
    }
    return true;
}

/* An int8 or int4 layer has its codes, perhaps a bias, and then its scales. In groups, it also
 * has their zero points and the group of each input. */
static void add_scale(Keras *keras, Layer *layer, Slots *slots) {
    bool has_bias = slots->count > 1;
    bool is_open = has_bias && slots->items[1].argument;
    if (is_open)
        has_bias = layer->variable_count % 2 && !layer_is(layer, "ReversibleEmbedding");
    slots->count = has_bias ? 2 : 1;
    slots->items[0].is_statistic = true;
    slots->items[1].argument = NULL;
    const char *name = arena_printf(&keras->arena, "%s_scale", slots->items[0].name);
    slots->items[slots->count++] = (Slot){name, ANY_RANK, .is_statistic = true};
    if (layer->variable_count != slots->count + 2 || layer_is(layer, "ReversibleEmbedding"))
        return;
    name = arena_printf(&keras->arena, "%s_zero", slots->items[0].name);
    slots->items[slots->count++] = (Slot){name, ANY_RANK, .is_statistic = true};
    slots->items[slots->count++] = (Slot){"g_idx", ANY_RANK, .is_statistic = true};
}

static void name_by_position(Keras *keras, Layer *layer, const Class *class) {
    Slots slots = slots_of(layer, class);
    int count = layer->variable_count;
    if (layer->is_quantized && slots.count && slots.count <= 2) {
        add_scale(keras, layer, &slots);
        count = MIN(count, slots.count);
    }
    if (!layer->is_quantized && !numbers_fit(layer, &slots))
        return;
    int position = 0;
    for (Variable *at = layer->variables; at; at = at->next, position++) {
        const Slot *slot = position < count ? slot_at(&slots, count, position) : NULL;
        if (slot) {
            at->name = slot->name;
            at->by_nature = slot->is_statistic ? TRAINABLE_NO : TRAINABLE_YES;
        } else if (layer->is_quantized) {
            at->by_nature = TRAINABLE_NO;
        }
    }
}

/* The older format has names, and the same ones in every class. */
static Trainable nature_of_name(const Layer *layer, const char *name) {
    static const char statistics[] = "moving_mean moving_variance moving_stddev renorm_mean "
                                     "renorm_stddev vector_u";
    static const char trained[] = "kernel recurrent_kernel depthwise_kernel pointwise_kernel bias "
                                  "gamma beta embeddings";
    if (words_list_has(statistics, name, strlen(name)) || layer_is(layer, "Normalization"))
        return TRAINABLE_NO;
    if (words_list_has(trained, name, strlen(name)))
        return TRAINABLE_YES;
    const Class *class = class_of(layer);
    for (int i = 0; class && i < MOST_SLOTS; i++)
        if (text_equal(class->slots[i].name, name))
            return TRAINABLE_YES;
    return TRAINABLE_UNRECORDED;
}

static void check_width(Keras *keras, const Layer *layer, const Class *class) {
    const Array *first = &layer->variables->traits.array;
    int64_t width = class->width ? json_int(layer->config, class->width, NONE) : NONE;
    if (width == NONE || first->rank < 2 || layer->is_quantized ||
        first->shape[first->rank - 1] == width)
        return;
    model_add_mismatch(keras->load->model,
                       "%s: the config gives '%s' %s=%lld, but its weights have %lld",
                       keras->load->bytes->name, layer->path, class->width, (long long)width,
                       (long long)first->shape[first->rank - 1]);
}

/* SpectralNormalization stores the kernel of the layer that it wraps again, before its own vector.
 */
static void drop_wrapped_kernel(Layer *layer) {
    if (!layer_is(layer, "SpectralNormalization") || layer->variable_count != 2 ||
        !text_equal(layer->variables->name, "0"))
        return;
    layer->variables = layer->variables->next;
    layer->variables->name = "0";
    layer->variable_count = 1;
}

/* The projections of an attention that a custom layer holds: a kernel with an axis for the heads,
 * and perhaps a bias that is as its last axes. */
static bool looks_like_einsum_dense(const Layer *layer) {
    if (layer->class_name || !layer->attribute || layer->first || !layer->variables ||
        layer->variable_count > 2)
        return false;
    const Array *kernel = &layer->variables->traits.array;
    if (kernel->rank < 3 || !kernel->dtype || !repr_is_floating(kernel->dtype->repr))
        return false;
    bool is_named_so = text_ends(layer->attribute, "_dense");
    if (!layer->variables->next)
        return is_named_so;
    const Array *bias = &layer->variables->next->traits.array;
    return bias->rank >= (is_named_so ? 1 : 2) && bias->rank < kernel->rank &&
           memcmp(bias->shape, kernel->shape + kernel->rank - bias->rank,
                  bias->rank * sizeof *bias->shape) == 0;
}

void class_explain_variables(Keras *keras, Layer *layer) {
    drop_wrapped_kernel(layer);
    if (looks_like_einsum_dense(layer)) {
        layer->class_name = "EinsumDense";
        layer->is_guessed = true;
    }
    const Class *class = class_of(layer);
    if (class && class->slots[0].name && layer->is_guessed && layer->first) {
        layer->class_name = NULL; /* a block that is called "attention" is no Attention */
        class = NULL;
    }
    if (!layer->variables)
        return;
    layer->is_quantized = layer->variables->traits.array.dtype == DTYPE(I8);
    if (class && text_equal(layer->variables->name, "0"))
        name_by_position(keras, layer, class);
    for (Variable *at = layer->variables; at; at = at->next)
        if (at->by_nature == TRAINABLE_UNRECORDED)
            at->by_nature = nature_of_name(layer, at->name);
    if (class)
        check_width(keras, layer, class);
}
