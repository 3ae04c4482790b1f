/* Matrix products, and the layers that are built on them. */
#include "analysis/shapes/inference.h"

#include <ctype.h>

static Sizes product_shape(const Call *call, const Fact *a, const Fact *b) {
    Sizes left = shape_of(a);
    Sizes right = shape_of(b);
    if (left.count < 1 || right.count < 1)
        return NO_SIZES;
    left.count = MAX(left.count - 2, 0);
    right.count = MAX(right.count - 2, 0);
    Sizes shape = broadcast(call->algebra, &left, &right);
    if (a->type.rank > 1)
        sizes_push(&shape, dim_of(a, int_attribute(call, "transA", 0) ? -1 : -2));
    if (b->type.rank > 1)
        sizes_push(&shape, dim_of(b, int_attribute(call, "transB", 0) ? -2 : -1));
    return shape;
}

static void put_product(Call *call, const DType *dtype, int second) {
    bool batch_moves =
        int_attribute(call, "transBatchA", 0) || int_attribute(call, "transBatchB", 0);
    put(call, 0, dtype,
        batch_moves ? NO_SIZES : product_shape(call, input(call, 0), input(call, second)));
}

static void rule_matmul(Call *call) {
    put_product(call, shared_dtype(call, 0), 1);
}

static void rule_matmul_integer(Call *call) {
    put_product(call, DTYPE(I32), 1);
}

static void rule_matmul_to_float(Call *call) {
    put_product(call, input_dtype(call, 2), 1);
}

static void rule_quantised_matmul(Call *call) {
    put_product(call, input_dtype(call, 7), 3);
}

static void rule_packed_matmul(Call *call) {
    Sizes shape = shape_of(input(call, 0));
    if (shape.count > 0)
        shape.at[shape.count - 1] = NUMBER(int_attribute(call, "N", NONE));
    put(call, 0, input_dtype(call, 0), shape);
}

/* Before opset 29 both factors are matrices, whatever is known of them. */
static void rule_gemm(Call *call) {
    const Fact *a = input(call, 0);
    Sizes shape = a->type.rank == NONE && call->opset < 29 ? sizes_unknown(2) : shape_of(a);
    if (shape.count > 1 && int_attribute(call, "transA", 0))
        shape.at[shape.count - 2] = shape.at[shape.count - 1];
    if (shape.count > 0)
        shape.at[shape.count - 1] =
            dim_of(input(call, 1), int_attribute(call, "transB", 0) ? 0 : 1);
    put(call, 0, shared_dtype(call, 0), shape);
}

static void rule_grouped_matmul(Call *call) {
    put(call, 0, input_dtype(call, 0),
        SIZES(dim_of(input(call, 0), 0), dim_of(input(call, 2), 1),
              dim_of(input(call, 1), int_attribute(call, "transB", 0) ? 1 : 2)));
}

enum { ASCII_CODES = 128 };

typedef struct {
    Sizes dots;              /* the axes that "..." stands for */
    Size sizes[ASCII_CODES]; /* by letter */
    int uses[ASCII_CODES];
} Labels;

static bool is_label(int code) {
    return code > 0 && code < ASCII_CODES && isalpha(code);
}

static void use_label(Algebra *algebra, Labels *labels, int letter, Size size) {
    if (labels->uses[letter])
        size = broadcast(algebra, &SIZES(labels->sizes[letter]), &SIZES(size)).at[0];
    labels->sizes[letter] = size;
    labels->uses[letter]++;
}

/* Reads one operand's letters, and returns what follows them; or NULL. */
static const char *read_operand(const Call *call, const char *at, const Fact *operand,
                                Labels *labels) {
    size_t length = strcspn(at, ",-");
    int letters = 0;
    int axis = 0;
    for (size_t i = 0; i < length && letters <= LIMIT_RANK; i++)
        if (is_label(at[i]))
            letters++;
    Sizes shape = shape_of(operand);
    for (const char *end = at + length; at < end && letters <= shape.count; at++) {
        int letter = (unsigned char)*at;
        if (text_starts(at, "...")) {
            Sizes dots = {0};
            sizes_append(&dots, &shape, axis, axis + shape.count - letters);
            labels->dots = broadcast(call->algebra, &labels->dots, &dots);
            axis += shape.count - letters;
            at += 2;
        } else if (is_label(letter) && axis < shape.count) {
            use_label(call->algebra, labels, letter, shape.at[axis]);
            axis++;
        } else if (letter != ' ') {
            return NULL;
        }
        if (axis > shape.count)
            return NULL;
    }
    return axis == shape.count && letters <= shape.count ? at : NULL;
}

bool einsum_sizes(const Call *call, Sizes *all, Sizes *result) {
    const char *at = text_attribute(call, "equation", NULL);
    Labels labels = {0};
    for (int i = 0; at && i < call->op->inputs.count; i++) {
        if (i && *at == ',')
            at++;
        at = read_operand(call, at, input(call, i), &labels);
    }
    if (!at)
        return false;
    bool names_result = text_starts(at, "->");
    if (*at && !names_result)
        return false;
    *all = labels.dots;
    *result = names_result ? sizes_unknown(0) : labels.dots;
    for (int letter = 0; letter < ASCII_CODES; letter++) {
        if (labels.uses[letter])
            sizes_push(all, labels.sizes[letter]);
        if (labels.uses[letter] == 1 && !names_result)
            sizes_push(result, labels.sizes[letter]);
    }
    for (; *at; at++)
        if (text_starts(at, "..."))
            sizes_append(result, &labels.dots, 0, labels.dots.count);
        else if (is_label(*at))
            sizes_push(result, labels.sizes[(unsigned char)*at]);
    return true;
}

static void rule_einsum(Call *call) {
    Sizes all, result;
    put(call, 0, input_dtype(call, 0), einsum_sizes(call, &all, &result) ? result : NO_SIZES);
}

static void rule_recurrent(Call *call) {
    const Fact *data = input(call, 0);
    bool batch_first = int_attribute(call, "layout", 0);
    Size steps = dim_of(data, batch_first ? 1 : 0);
    Size batch = dim_of(data, batch_first ? 0 : 1);
    Size ways = NUMBER(text_equal(text_attribute(call, "direction", ""), "bidirectional") ? 2 : 1);
    Size hidden = has_argument(call, "hidden_size", NONE)
                      ? NUMBER(int_attribute(call, "hidden_size", NONE))
                      : dim_of(input(call, 2), 2);
    put(call, 0, data->type.dtype,
        batch_first ? SIZES(batch, steps, ways, hidden) : SIZES(steps, ways, batch, hidden));
    for (int i = 1; i < call->op->outputs.count; i++)
        put(call, i, data->type.dtype,
            batch_first ? SIZES(batch, ways, hidden) : SIZES(ways, batch, hidden));
}

/* [batch, heads, length, size], for a tensor that may have its heads packed into its last axis. */
static Sizes by_head(const Call *call, int index, const char *heads_name) {
    const Fact *fact = input(call, index);
    if (fact->type.rank != 3)
        return fact->type.rank == 4 ? shape_of(fact) : sizes_unknown(4);
    int64_t count = int_attribute(call, heads_name, 0);
    Size heads = count > 0 ? NUMBER(count) : UNKNOWN;
    return SIZES(dim_of(fact, 0), heads, dim_of(fact, 1),
                 size_divide(call->algebra, dim_of(fact, 2), heads));
}

static void rule_attention(Call *call) {
    const DType *dtype = input_dtype(call, 0);
    Sizes q = by_head(call, 0, "q_num_heads");
    Sizes k = by_head(call, 1, "kv_num_heads");
    Sizes v = by_head(call, 2, "kv_num_heads");
    if (has_input(call, 4)) {
        k.at[2] = size_add(call->algebra, dim_of(input(call, 4), 2), k.at[2]);
        v.at[2] = k.at[2];
    }
    Sizes shape = NO_SIZES;
    if (input_rank(call, 0) == 3)
        shape = SIZES(q.at[0], q.at[2], size_multiply(call->algebra, q.at[1], v.at[3]));
    else if (input_rank(call, 0) == 4)
        shape = SIZES(q.at[0], q.at[1], q.at[2], v.at[3]);
    put(call, 0, dtype, shape);
    put(call, 1, dtype, k);
    put(call, 2, input_dtype(call, 2), v);
    put(call, 3, dtype, SIZES(q.at[0], q.at[1], q.at[2], k.at[2]));
}

static void rule_linear_attention(Call *call) {
    bool own_heads = int_attribute(call, "v_num_heads", 0) > 0;
    Sizes q = by_head(call, 0, "q_num_heads");
    Sizes v = by_head(call, 2, own_heads ? "v_num_heads" : "kv_num_heads");
    const DType *state = input_dtype(call, has_input(call, 3) ? 3 : 0);
    put(call, 0, input_dtype(call, 0),
        SIZES(q.at[0], q.at[2],
              size_multiply(call->algebra, own_heads ? v.at[1] : q.at[1], v.at[3])));
    put(call, 1, state, SIZES(q.at[0], v.at[1], q.at[3], v.at[3]));
    put(call, 2, state, SIZES(q.at[0], q.at[2], v.at[1], q.at[3], v.at[3]));
}

/* Without a key, the query holds the keys and the values too. */
static void rule_group_query_attention(Call *call) {
    Algebra *algebra = call->algebra;
    const Fact *query = input(call, 0);
    Size heads = NUMBER(int_attribute(call, "num_heads", 0));
    Size width = dim_of(query, 2);
    Size shared = size_multiply(algebra, NUMBER(2), NUMBER(int_attribute(call, "kv_num_heads", 0)));
    if (!has_input(call, 1))
        width = size_multiply(algebra, heads,
                              size_divide(algebra, width, size_add(algebra, heads, shared)));
    put(call, 0, query->type.dtype, SIZES(dim_of(query, 0), dim_of(query, 1), width));
}

static void rule_multi_head_attention(Call *call) {
    const Fact *query = input(call, 0);
    Size width = input_rank(call, 2) == 3 ? dim_of(input(call, 2), 2) : UNKNOWN;
    put(call, 0, query->type.dtype, SIZES(dim_of(query, 0), dim_of(query, 1), width));
}

static void rule_fused_attention(Call *call) {
    const Fact *data = input(call, 0);
    Sizes widths = list_argument(call, "qkv_hidden_sizes", NONE);
    Size width = widths.count == 3
                     ? widths.at[2]
                     : size_divide(call->algebra, dim_of(input(call, 1), 1), NUMBER(3));
    put(call, 0, data->type.dtype, SIZES(dim_of(data, 0), dim_of(data, 1), width));
}

static void rule_embed_norm(Call *call) {
    const Fact *ids = input(call, 0);
    const Fact *words = input(call, 2);
    Sizes shape = SIZES(dim_of(ids, 0), dim_of(ids, 1), dim_of(words, 1));
    put(call, 0, words->type.dtype, shape);
    put(call, 1, DTYPE(I32), SIZES(dim_of(ids, 0)));
    put(call, 2, words->type.dtype, shape);
}

const Rule product_rules[] = {
    {"MatMul", rule_matmul, NULL},
    {"MatMulInteger", rule_matmul_integer, NULL},
    {"QLinearMatMul", rule_quantised_matmul, NULL},
    {"Gemm", rule_gemm, NULL},
    {"GroupedMatMul", rule_grouped_matmul, NULL},
    {"Einsum", rule_einsum, NULL},
    {"GRU LSTM RNN", rule_recurrent, NULL},
    {"DynamicQuantizeLSTM", rule_recurrent, MICROSOFT},
    {"Attention", rule_attention, NULL},
    {"LinearAttention", rule_linear_attention, NULL},
    {"FlexAttention", rule_attention, "ai.onnx.preview"},
    {"FusedMatMul DynamicQuantizeMatMul", rule_matmul, MICROSOFT},
    {"MatMulIntegerToFloat", rule_matmul_to_float, MICROSOFT},
    {"MatMulNBits MatMulBnb4", rule_packed_matmul, MICROSOFT},
    {"FusedGemm", rule_gemm, MICROSOFT},
    {"GroupQueryAttention", rule_group_query_attention, MICROSOFT},
    {"MultiHeadAttention", rule_multi_head_attention, MICROSOFT},
    {"Attention", rule_fused_attention, MICROSOFT},
    {"EmbedLayerNormalization", rule_embed_norm, MICROSOFT},
    {"AttentionWithSinks", rule_attention, OURS},
    {"RoutedExperts", rule_like_input, OURS},
    {0},
};
