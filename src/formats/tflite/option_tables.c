#include "formats/tflite/option_tables.h"

#include "base/memory.h"

#define OPTIONS(...) ((const Option[]){__VA_ARGS__, {0}})

// clang-format off
#define FUSED {"fused_activation_function", OPTION_ACTIVATION}
#define ASYMMETRIC {"asymmetric_quantize_inputs", OPTION_FLAG}
#define STRIDES {"padding", OPTION_PADDING}, {"stride_w", OPTION_INT}, {"stride_h", OPTION_INT}
#define DILATIONS {"dilation_w_factor", OPTION_INT_OR_1}, {"dilation_h_factor", OPTION_INT_OR_1}
#define CLIPS {"cell_clip", OPTION_REAL}, {"proj_clip", OPTION_REAL}
#define UNUSED {"", OPTION_SKIPPED}

/* By their number in the union BuiltinOptions. */
static const Option *const first_options[] = {
    [1] = OPTIONS(STRIDES, FUSED, DILATIONS),
    [2] = OPTIONS(STRIDES, {"depth_multiplier", OPTION_INT}, FUSED, DILATIONS),
    [3] = OPTIONS({"num_channels", OPTION_INT}, {"num_columns_per_channel", OPTION_INTS}, {"embedding_dim_per_channel", OPTION_INTS}),
    [4] = OPTIONS({"type", OPTION_BYTE}),
    [5] = OPTIONS(STRIDES, {"filter_width", OPTION_INT}, {"filter_height", OPTION_INT}, FUSED),
    [6] = OPTIONS({"rank", OPTION_INT}, FUSED, ASYMMETRIC),
    [7] = OPTIONS(FUSED, ASYMMETRIC),
    [8] = OPTIONS(FUSED, {"weights_format", OPTION_BYTE}, {"keep_num_dims", OPTION_FLAG}, ASYMMETRIC),
    [9] = OPTIONS({"beta", OPTION_REAL}),
    [10] = OPTIONS({"axis", OPTION_INT}, FUSED),
    [11] = OPTIONS(FUSED),
    [12] = OPTIONS(FUSED),
    [13] = OPTIONS({"radius", OPTION_INT}, {"bias", OPTION_REAL}, {"alpha", OPTION_REAL}, {"beta", OPTION_REAL}),
    [14] = OPTIONS(FUSED, CLIPS, {"kernel_type", OPTION_BYTE}, ASYMMETRIC),
    [15] = OPTIONS(UNUSED, UNUSED, {"align_corners", OPTION_FLAG}, {"half_pixel_centers", OPTION_FLAG}),
    [16] = OPTIONS({"subgraph", OPTION_FUNCTION}),
    [17] = OPTIONS({"new_shape", OPTION_INTS}),
    [18] = OPTIONS({"ngram_size", OPTION_INT}, {"max_skip_size", OPTION_INT}, {"include_all_ngrams", OPTION_FLAG}),
    [19] = OPTIONS({"block_size", OPTION_INT}),
    [20] = OPTIONS({"combiner", OPTION_BYTE}),
    [21] = OPTIONS(FUSED),
    [23] = OPTIONS({"axis", OPTION_INT}, {"batch_dims", OPTION_INT}),
    [27] = OPTIONS({"keep_dims", OPTION_FLAG}),
    [28] = OPTIONS(FUSED),
    [29] = OPTIONS(FUSED),
    [30] = OPTIONS({"squeeze_dims", OPTION_INTS}),
    [31] = OPTIONS({"time_major", OPTION_FLAG}, FUSED, ASYMMETRIC),
    [32] = OPTIONS({"begin_mask", OPTION_INT}, {"end_mask", OPTION_INT}, {"ellipsis_mask", OPTION_INT}, {"new_axis_mask", OPTION_INT},
                   {"shrink_axis_mask", OPTION_INT}, {"offset", OPTION_FLAG}),
    [35] = OPTIONS({"num_splits", OPTION_INT}),
    [40] = OPTIONS({"output_type", OPTION_TYPE}),
    [49] = OPTIONS(STRIDES, FUSED),
    [50] = OPTIONS({"validate_indices", OPTION_FLAG}),
    [55] = OPTIONS({"out_type", OPTION_TYPE}),
    [57] = OPTIONS({"output_type", OPTION_TYPE}),
    [58] = OPTIONS({"min", OPTION_REAL}, {"max", OPTION_REAL}, {"num_bits", OPTION_INT}, {"narrow_range", OPTION_FLAG}),
    [59] = OPTIONS({"values_count", OPTION_INT}, {"axis", OPTION_INT}),
    [61] = OPTIONS({"axis", OPTION_INT}),
    [64] = OPTIONS({"num", OPTION_INT}, {"axis", OPTION_INT}),
    [69] = OPTIONS(FUSED, CLIPS, {"merge_outputs", OPTION_FLAG}, {"time_major", OPTION_FLAG_OR_ON}, ASYMMETRIC),
    [70] = OPTIONS({"time_major", OPTION_FLAG}, FUSED, {"merge_outputs", OPTION_FLAG}, ASYMMETRIC),
    [71] = OPTIONS(FUSED, CLIPS, {"time_major", OPTION_FLAG}, ASYMMETRIC, {"diagonal_recurrent_tensors", OPTION_FLAG}),
    [74] = OPTIONS({"align_corners", OPTION_FLAG}, {"half_pixel_centers", OPTION_FLAG}),
    [75] = OPTIONS({"alpha", OPTION_REAL}),
    [77] = OPTIONS({"mode", OPTION_MIRRORING}),
    [79] = OPTIONS({"num_splits", OPTION_INT}),
    [87] = OPTIONS({"seq_dim", OPTION_INT}, {"batch_dim", OPTION_INT}),
    [92] = OPTIONS({"then_branch", OPTION_SUBGRAPH}, {"else_branch", OPTION_SUBGRAPH}),
    [93] = OPTIONS({"cond", OPTION_SUBGRAPH}, {"body", OPTION_SUBGRAPH}),
    [94] = OPTIONS({"block_size", OPTION_INT}),
    [101] = OPTIONS({"adj_x", OPTION_FLAG}, {"adj_y", OPTION_FLAG}, ASYMMETRIC),
    [102] = OPTIONS({"exclusive", OPTION_FLAG}, {"reverse", OPTION_FLAG}),
    [103] = OPTIONS({"init", OPTION_SUBGRAPH}),
    [106] = OPTIONS({"padding", OPTION_PADDING}, {"stride_d", OPTION_INT}, {"stride_w", OPTION_INT}, {"stride_h", OPTION_INT}, FUSED,
                    {"dilation_d_factor", OPTION_INT_OR_1}, DILATIONS),
    [107] = OPTIONS({"table_id", OPTION_INT}, {"key_dtype", OPTION_TYPE}, {"value_dtype", OPTION_TYPE}),
    [111] = OPTIONS({"container", OPTION_STRING}, {"shared_name", OPTION_STRING}),
    [114] = OPTIONS({"seed", OPTION_LONG}, {"seed2", OPTION_LONG}),
    [115] = OPTIONS({"boundaries", OPTION_REALS}),
    [116] = OPTIONS({"approximate", OPTION_FLAG}),
};

/* BuiltinOptions2, which is mostly StableHLO's. */
static const Option *const later_options[] = {
    [1] = OPTIONS({"dimension", OPTION_LONG}),
    [2] = OPTIONS({"broadcast_dimensions", OPTION_LONGS}),
    [3] = OPTIONS({"start_indices", OPTION_LONGS}, {"limit_indices", OPTION_LONGS}, {"strides", OPTION_LONGS}),
    [4] = OPTIONS({"window_strides", OPTION_LONGS}, {"padding", OPTION_LONGS}, {"lhs_dilation", OPTION_LONGS}, {"rhs_dilation", OPTION_LONGS}, UNUSED,
                  {"input_batch_dimension", OPTION_LONG}, {"input_feature_dimension", OPTION_LONG}, {"input_spatial_dimensions", OPTION_LONGS},
                  {"kernel_input_feature_dimension", OPTION_LONG}, {"kernel_output_feature_dimension", OPTION_LONG},
                  {"kernel_spatial_dimensions", OPTION_LONGS}, {"output_batch_dimension", OPTION_LONG}, {"output_feature_dimension", OPTION_LONG},
                  {"output_spatial_dimensions", OPTION_LONGS}, {"feature_group_count", OPTION_LONG}, {"batch_group_count", OPTION_LONG}),
    [5] = OPTIONS({"call_target_name", OPTION_STRING}, {"has_side_effect", OPTION_FLAG}, {"backend_config", OPTION_STRING}, {"api_version", OPTION_INT},
                  {"called_computations", OPTION_SUBGRAPHS}),
    [6] = OPTIONS({"dimensions", OPTION_LONGS}, {"body", OPTION_SUBGRAPH}),
    [7] = OPTIONS({"indices_are_sorted", OPTION_FLAG}, {"update_window_dims", OPTION_LONGS}, {"inserted_window_dims", OPTION_LONGS},
                  {"scatter_dims_to_operand_dims", OPTION_LONGS}, {"index_vector_dim", OPTION_LONG}, {"unique_indices", OPTION_FLAG},
                  {"update_computation", OPTION_SUBGRAPH}),
    [8] = OPTIONS({"comparison_direction", OPTION_DIRECTION}, {"compare_type", OPTION_INT}),
    [9] = OPTIONS({"slice_sizes", OPTION_LONGS}),
    [10] = OPTIONS({"edge_padding_low", OPTION_LONGS}, {"edge_padding_high", OPTION_LONGS}, {"interior_padding", OPTION_LONGS}),
    [11] = OPTIONS({"iota_dimension", OPTION_LONG}),
    [12] = OPTIONS({"lhs_batching_dimensions", OPTION_LONGS}, {"rhs_batching_dimensions", OPTION_LONGS},
                   {"lhs_contracting_dimensions", OPTION_LONGS}, {"rhs_contracting_dimensions", OPTION_LONGS}),
    [13] = OPTIONS({"window_dimensions", OPTION_LONGS}, {"window_strides", OPTION_LONGS}, {"base_dilations", OPTION_LONGS},
                   {"window_dilations", OPTION_LONGS}, {"padding", OPTION_LONGS}, {"body", OPTION_SUBGRAPH}),
    [14] = OPTIONS({"dimension", OPTION_LONG}, {"is_stable", OPTION_FLAG}, {"comparator", OPTION_SUBGRAPH}),
    [15] = OPTIONS({"cond", OPTION_SUBGRAPH}, {"body", OPTION_SUBGRAPH}),
    [16] = OPTIONS({"offset_dims", OPTION_LONGS}, {"collapsed_slice_dims", OPTION_LONGS}, {"start_index_map", OPTION_LONGS},
                   {"index_vector_dim", OPTION_LONG}, {"slice_sizes", OPTION_LONGS}, {"indices_are_sorted", OPTION_FLAG}),
    [17] = OPTIONS({"permutation", OPTION_LONGS}),
    [19] = OPTIONS({"algorithm", OPTION_BYTE}),
    [20] = OPTIONS({"reduce_function", OPTION_INT}),
    [21] = OPTIONS({"name", OPTION_COMPOSITE_NAME}, {"decomposition", OPTION_FUNCTION}, {"composite_attributes", OPTION_FLEXIBLE}),
    [23] = OPTIONS({"branches", OPTION_SUBGRAPHS}),
};
// clang-format on

const Option *options_of_first(uint64_t number) {
    return number < COUNT_OF(first_options) ? first_options[number] : NULL;
}

const Option *options_of_later(uint64_t number) {
    return number < COUNT_OF(later_options) ? later_options[number] : NULL;
}
