/* The arguments of exported ops. Each is an object with one key, such as "as_ints". */
#include "formats/torch/export.h"

#include <math.h>

static const char *const layouts[] = {NULL,         "sparse_coo", "sparse_csr", "sparse_csc",
                                      "sparse_bsr", "sparse_bsc", "_mkldnn",    "strided"};
static const char *const memory_formats[] = {NULL, "contiguous_format", "channels_last",
                                             "channels_last_3d", "preserve_format"};

static void add_value(Arguments *arguments, const char *name, ValueRole role) {
    Model *model = arguments->model;
    int known = graph_find_value(model->graph, arguments->block, name, strlen(name));
    if (known == NONE || role != VALUE_DANGLING) {
        name = arena_string(&model->arena, name);
        known = role == VALUE_DANGLING ? graph_use(model, arguments->block, name)
                                       : graph_define(model, arguments->block, name, role);
    }
    vec_push(&arguments->values, known);
}

/* However they nest, values are a "name" or an "as_name". The JSON's depth is bounded. */
void export_add_values(Arguments *arguments, const cJSON *argument, ValueRole role) {
    const cJSON *item;
    cJSON_ArrayForEach(item, argument) {
        if (cJSON_IsString(item) &&
            (text_equal(item->string, "name") || text_equal(item->string, "as_name")))
            add_value(arguments, item->valuestring, role);
        else if (cJSON_IsArray(argument) && json_get(item, "as_none"))
            vec_push(&arguments->values, NONE);
        else if (!text_equal(item->string, "as_graph"))
            export_add_values(arguments, item, role);
    }
}

/* Looks through {"as_int": 3} and the like. */
static const cJSON *unwrap(const cJSON *item) {
    return cJSON_IsObject(item) && item->child && !item->child->next ? item->child : item;
}

/* The end of a slice that has none is the largest integer, which JSON's doubles round up. */
static bool read_int(const cJSON *item, int64_t *number) {
    if (cJSON_IsBool(item))
        *number = cJSON_IsTrue(item);
    else if (cJSON_IsNumber(item) && fabs(item->valuedouble) == 0x1p63)
        *number = item->valuedouble > 0 ? INT64_MAX : INT64_MIN;
    else
        return json_to_int(item, number);
    return true;
}

static bool read_real(const cJSON *item, double *number) {
    char *end = NULL;
    *number = cJSON_IsString(item) ? strtod(item->valuestring, &end) : item->valuedouble;
    return cJSON_IsNumber(item) || (end && !*end && !text_equal(item->string, "as_name"));
}

static const char *enum_name(const char *form, int64_t number) {
    const TorchType *type = torch_type_exported(number);
    if (text_equal(form, "as_scalar_type"))
        return type ? plain_dtypes[type->stored].name : NULL;
    if (text_equal(form, "as_layout"))
        return number >= 0 && number < COUNT_OF(layouts) ? layouts[number] : NULL;
    bool listed = number >= 0 && number < COUNT_OF(memory_formats);
    return text_equal(form, "as_memory_format") && listed ? memory_formats[number] : NULL;
}

static const char *read_text(Arena *arena, const cJSON *item) {
    int64_t number;
    if (cJSON_IsString(item))
        return arena_string(arena, item->valuestring);
    if (text_equal(item->string, "as_device") && json_string(item, "type"))
        return export_read_device(arena, item);
    if (json_to_int(item, &number) && enum_name(item->string, number))
        return enum_name(item->string, number);
    Text text = {0};
    json_print(&text, cJSON_Duplicate(item, true));
    const char *kept = arena_string(arena, text_string(&text));
    text_free(&text);
    return kept;
}

/* Reads the items as the attribute's kind, if they all fit it. */
static bool read_items(Arena *arena, Attribute *attribute, const cJSON *first) {
    int64_t *ints = NULL;
    double *reals = NULL;
    const char **texts = NULL;
    if (attribute->kind == ATTRIBUTE_INT)
        attribute->ints = ints = arena_array(arena, int64_t, attribute->count);
    else if (attribute->kind == ATTRIBUTE_REAL)
        attribute->reals = reals = arena_array(arena, double, attribute->count);
    else
        attribute->texts = texts = arena_array(arena, const char *, attribute->count);
    for (int i = 0; i < attribute->count; i++, first = first->next) {
        const cJSON *item = unwrap(first);
        if ((ints && !read_int(item, &ints[i])) || (reals && !read_real(item, &reals[i])))
            return false;
        if (texts)
            texts[i] = read_text(arena, item);
    }
    return true;
}

void export_add_attribute(Arguments *arguments, const char *name, const cJSON *argument) {
    Arena *arena = &arguments->model->arena;
    const cJSON *content = cJSON_IsObject(argument) ? argument->child : NULL;
    const char *form = content ? content->string : "as_none";
    if (!content || strstr(form, "tensor") || text_equal(form, "as_none") ||
        text_equal(form, "as_graph") || text_equal(form, "as_custom_obj") ||
        json_get(content, "as_name"))
        return;
    bool is_list = cJSON_IsArray(content);
    Attribute attribute = {arena_string(arena, name), ATTRIBUTE_TEXT, is_list,
                           .count = is_list ? cJSON_GetArraySize(content) : 1};
    if (strstr(form, "float"))
        attribute.kind = ATTRIBUTE_REAL;
    else if (strstr(form, "_int") || strstr(form, "bool"))
        attribute.kind = ATTRIBUTE_INT;
    /* A list that mixes numbers with computed sizes is text, such as [sym_size_1, 768]. */
    if (!read_items(arena, &attribute, is_list ? content->child : content)) {
        attribute.kind = ATTRIBUTE_TEXT;
        read_items(arena, &attribute, is_list ? content->child : content);
    }
    vec_push(&arguments->attributes, attribute);
}
