/* What configs, side files and headers say about quantization. */
#pragma once

#include "model/model.h"

enum { MOST_GROUP_SIZES = 16 };

/* Texts are NULL and sizes 0 where they say nothing. */
typedef struct {
    const char *method, *layout;
    const Meta *quantization; /* the group that these come from, or NULL */
    int64_t group_size, block[2];
    int64_t hidden_size;
    bool present, fp4_experts, by_gptqmodel;
    bool left_alone; /* a graph has ops that decode its weights, and GGUF has types for them */

    /* Every width and size that is named, for all layers or for some. */
    uint64_t widths; /* a bit for each */
    int64_t sizes[MOST_GROUP_SIZES];
    int size_count;     /* past the most, any size fits */
    bool whole_rows;    /* one scale for a row is among them */
    bool has_asymmetry; /* `sym` is false somewhere */

    const Meta *mlx;      /* its defaults, or NULL */
    bool comfy_header;    /* the header lists layers as ComfyUI does */
    bool modelopt_header; /* ModelOpt has rewritten the file for ComfyUI */

    /* Private. */
    const char *prefix;
    Map layers_by_name;
    VEC(const Meta *) layers;
} Settings;

/* The settings that hold in each module: a pipeline's parts have their own. Made in `arena`. */
const Settings **packed_settings(const Model *model, Arena *arena);

typedef enum { TABLE_MLX, TABLE_QUANTO, TABLE_COMFY, TABLE_TORCHAO } LayerTable;

/* What a library's table says of the layer, or for torchao the weight, at `path`; or NULL. */
const Meta *settings_of_layer(const Settings *settings, LayerTable table, const char *path);

/* JSON text as metadata in `arena`. NULL if it is none. */
const Meta *settings_parse(Arena *arena, const char *text);
