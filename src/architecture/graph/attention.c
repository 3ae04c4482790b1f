/* Attention: grouped, latent, sliding, with sinks, and over another stack's states. */
#include "architecture/graph/builder.h"

#include <math.h>

typedef struct {
    int query, key, value;
    bool by_head; /* [batch, heads, length, size], and not [batch, length, heads * size] */
} Projected;

static int split_heads(Emitter *out, const char *name, int x, int64_t heads, int64_t size) {
    int split = emit_reshape(out, "split", x, INTS(0, 0, heads, size));
    return emit_transpose(out, name, split, INTS(0, 2, 1, 3));
}

static Projected project_fused(Tower *tower, int x) {
    static const char *const names[] = {"query", "key", "value", NULL};
    const BlueprintLayer *sizes = tower->sizes;
    int64_t size = sizes->key_size;
    int64_t queries = sizes->heads * size;
    int64_t keys = sizes->kv_heads * size;
    int all = linear(tower, SLOT_QKV, "qkv", x, tower->width, capped_add(queries, 2 * keys),
                     biased(tower, BIAS_QKV));
    bool by_head = tower->design.fuses_by_head;
    if (by_head && keys != queries)
        emit_refusal(tower->out, "this family has a key for each query");
    if (by_head)
        all = split_heads(tower->out, "by_head", all, sizes->heads, 3 * size);
    int parts[3];
    emit_split(tower->out, names, all, by_head ? INTS(size, size, size) : INTS(queries, keys, keys),
               parts);
    return (Projected){parts[0], parts[1], parts[2], by_head};
}

static Projected project_apart(Tower *tower, int x, bool is_cross) {
    const BlueprintLayer *sizes = tower->sizes;
    int source = is_cross ? tower->memory : x;
    int64_t keys = sizes->kv_heads * sizes->key_size;
    Biased bias = biased(tower, BIAS_QKV);
    Projected projected = {0};
    projected.query = linear(tower, is_cross ? SLOT_CROSS_QUERY : SLOT_QUERY, "query", x,
                             tower->width, sizes->heads * sizes->key_size, bias);
    projected.key = linear(tower, is_cross ? SLOT_CROSS_KEY : SLOT_KEY, "key", source, tower->width,
                           keys, tower->design.keys_lack_bias ? WITHOUT_BIAS : bias);
    projected.value = linear(tower, is_cross ? SLOT_CROSS_VALUE : SLOT_VALUE, "value", source,
                             tower->width, sizes->kv_heads * sizes->value_size, bias);
    return projected;
}

static int norm_heads(Tower *tower, Slot slot, const char *name, int x, int64_t heads) {
    int64_t size = tower->sizes->key_size;
    if (tower->design.qk_norm == QK_NORM_NONE)
        return x;
    if (tower->design.qk_norm == QK_NORM_WHOLE)
        return norm(tower, slot, name, x, heads * size);
    Emitter *out = tower->out;
    int outer = emit_enter(out, weights_of(tower, slot).module);
    x = emit_reshape(out, "split", x, INTS(0, 0, heads, size));
    x = norm(tower, slot, "normed_heads", x, size);
    x = emit_reshape(out, name, x, INTS(0, 0, heads * size));
    emit_enter(out, outer);
    return x;
}

static Projected project_grouped(Tower *tower, int x) {
    const BlueprintLayer *sizes = tower->sizes;
    Projected own =
        has_weight(tower, SLOT_QKV) ? project_fused(tower, x) : project_apart(tower, x, false);
    own.query = norm_heads(tower, SLOT_QUERY_NORM, "normed_query", own.query, sizes->heads);
    own.key = norm_heads(tower, SLOT_KEY_NORM, "normed_key", own.key, sizes->kv_heads);
    own.query = rotate(tower, "rotated_query", own.query, own.by_head ? 0 : sizes->heads);
    own.key = rotate(tower, "rotated_key", own.key, own.by_head ? 0 : sizes->kv_heads);
    return own;
}

/* Only the end of each head is rotated. */
static int latent_query(Tower *tower, int x) {
    Emitter *out = tower->out;
    const BlueprintLayer *sizes = tower->sizes;
    int64_t queries = sizes->heads * sizes->key_size;
    if (has_weight(tower, SLOT_QUERY)) {
        x = linear(tower, SLOT_QUERY, "queries", x, tower->width, queries, WITHOUT_BIAS);
    } else {
        x = linear(tower, SLOT_QUERY_A, "query_latent", x, tower->width, sizes->query_rank,
                   biased(tower, BIAS_QKV));
        x = norm(tower, SLOT_QUERY_A_NORM, "normed_query_latent", x, sizes->query_rank);
        x = linear(tower, SLOT_QUERY_B, "queries", x, sizes->query_rank, queries, WITHOUT_BIAS);
    }
    x = split_heads(out, "query_heads", x, sizes->heads, sizes->key_size);
    int parts[2];
    emit_split(out, (const char *[]){"query_plain", "query_rope", NULL}, x,
               INTS(sizes->key_size - sizes->rope_size, sizes->rope_size), parts);
    return emit_concat(out, "query", OF(parts[0], rotate(tower, "rotated_query", parts[1], 0)), -1);
}

static void expand_latent(Tower *tower, int x, int expanded[2]) {
    const BlueprintLayer *sizes = tower->sizes;
    int64_t plain = sizes->key_size - sizes->rope_size;
    int64_t each = plain + sizes->value_size;
    x = linear(tower, SLOT_KV_B, "expanded", x, sizes->kv_rank, sizes->heads * each, WITHOUT_BIAS);
    x = split_heads(tower->out, "expanded_heads", x, sizes->heads, each);
    emit_split(tower->out, (const char *[]){"key_plain", "value", NULL}, x,
               INTS(plain, sizes->value_size), expanded);
}

/* Keys and values come from one short vector, and all heads share the rotated end of their keys. */
static Projected project_latent(Tower *tower, int x) {
    Emitter *out = tower->out;
    const BlueprintLayer *sizes = tower->sizes;
    int64_t plain = sizes->key_size - sizes->rope_size;
    if (sizes->kv_rank < 1 || sizes->rope_size < 1 || plain < 1 || sizes->kv_heads != sizes->heads)
        emit_refusal(out, "the sizes of its latent attention are not known");
    int query = latent_query(tower, x);
    x = linear(tower, SLOT_KV_A, "compressed", x, tower->width, sizes->kv_rank + sizes->rope_size,
               biased(tower, BIAS_QKV));
    int compressed[2];
    emit_split(out, (const char *[]){"latent", "key_rope", NULL}, x,
               INTS(sizes->kv_rank, sizes->rope_size), compressed);
    x = norm(tower, SLOT_KV_A_NORM, "normed_latent", compressed[0], sizes->kv_rank);
    int expanded[2];
    if (has_weight(tower, SLOT_KEY_B))
        expand_latent_apart(tower, x, expanded);
    else
        expand_latent(tower, x, expanded);
    int end = rotate(tower, "rotated_key", compressed[1], 1);
    end = emit_unsqueeze(out, "key_end", end, INTS(1));
    end =
        emit(out, "Expand", "key_ends", OF(end, emit_ints(out, "shape", INTS(sizes->heads, 1, 1))));
    return (Projected){query, emit_concat(out, "key", OF(expanded[0], end), -1), expanded[1], true};
}

static double score_scale(Tower *tower) {
    const BlueprintLayer *sizes = tower->sizes;
    int64_t size = tower->design.scales_by_width ? tower->width / sizes->heads : sizes->key_size;
    double scale = 1;
    if (!tower->design.is_unscaled)
        scale /= sqrt(positive_raw(tower, "query_pre_attn_scalar", (double)MAX(size, 1)));
    if (setting_as_bool(setting_raw(tower->settings, "scale_attn_by_inverse_layer_idx"), false))
        scale /= tower->layer + 1;
    return tower->design.is_latent ? scale * latent_score_factor(tower) : scale;
}

static void with_heads_and_scale(Tower *tower, const Projected *projected) {
    if (!projected->by_head) {
        with_int(tower->out, "q_num_heads", tower->sizes->heads);
        with_int(tower->out, "kv_num_heads", tower->sizes->kv_heads);
    }
    double scale = score_scale(tower);
    if (scale != 1 / sqrt((double)tower->sizes->key_size))
        with_real(tower->out, "scale", scale);
    double cap = positive_raw(tower, "attn_logit_softcapping", 0);
    if (cap)
        with_real(tower->out, "softcap", cap);
}

static void with_reach(Tower *tower) {
    Emitter *out = tower->out;
    int64_t window = tower->sizes->window;
    bool slides = tower->sizes->reach == REACH_SLIDING;
    if (!tower->design.is_encoder) {
        with_int(out, "is_causal", 1);
        if (slides)
            with_int(out, "left_window_size", window - 1);
    } else if (slides) {
        int64_t each_way = tower->design.halves_window ? window / 2 : window;
        with_int(out, "left_window_size", each_way);
        with_int(out, "right_window_size", each_way);
    }
}

static int attend(Tower *tower, const Projected *own) {
    Emitter *out = tower->out;
    int last = tower->masks[tower->sizes->reach == REACH_SLIDING ? LOCAL : GLOBAL];
    bool has_sinks = tower->design.has_sinks;
    if (has_sinks)
        last = take(tower->builder, weights_needed(tower, SLOT_SINKS).weight,
                    INTS(tower->sizes->heads));
    int result = emit(out, has_sinks ? "AttentionWithSinks" : "Attention", "attended",
                      OF(own->query, own->key, own->value, last));
    if (has_sinks)
        with_domain(out, OUR_DOMAIN);
    with_heads_and_scale(tower, own);
    if (!tower->masks_are_whole)
        with_reach(tower);
    return result;
}

static int project_out(Tower *tower, Slot slot, int x, bool by_head) {
    int64_t attended = tower->sizes->heads * tower->sizes->value_size;
    if (by_head) {
        x = emit_transpose(tower->out, "by_token", x, INTS(0, 2, 1, 3));
        x = emit_reshape(tower->out, "merged", x, INTS(0, 0, attended));
    }
    emit_enter(tower->out, weights_of(tower, slot).module);
    return linear(tower, slot, "attention", x, attended, tower->width, biased(tower, BIAS_OUTPUT));
}

static void enter_attention(Tower *tower) {
    static const Slot firsts[] = {SLOT_QKV, SLOT_KV_A, SLOT_QUERY};
    for (int i = 0; i < COUNT_OF(firsts); i++)
        emit_enter(tower->out, module_above(tower->builder, weights_of(tower, firsts[i]).module));
}

int self_attention(Tower *tower, int x) {
    enter_attention(tower);
    Projected own = tower->design.is_latent ? project_latent(tower, x) : project_grouped(tower, x);
    if (tower->design.positions == POSITIONS_RELATIVE && !tower->layer)
        tower->masks[GLOBAL] = relative_bias(tower, x);
    return project_out(tower, SLOT_ATTENTION_OUTPUT, attend(tower, &own), own.by_head);
}

int cross_attention(Tower *tower, int x) {
    emit_enter(tower->out,
               module_above(tower->builder, weights_of(tower, SLOT_CROSS_QUERY).module));
    Projected own = project_apart(tower, x, true);
    int attended = emit(tower->out, "Attention", "attended", OF(own.query, own.key, own.value));
    with_heads_and_scale(tower, &own);
    return project_out(tower, SLOT_CROSS_OUTPUT, attended, false);
}
