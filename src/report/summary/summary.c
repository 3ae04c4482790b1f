#include "report/summary/summary.h"

#include "architecture/names/order.h"
#include "architecture/names/roles.h"
#include "base/number.h"
#include "model/select.h"
#include "report/describe.h"

#include <math.h>

typedef struct {
    Table table;
    Totals totals;
    bool *counted; /* by tensor: its storage is in the totals */
} Summary;

bool tensors_matching(const Model *model, char *const *globs, int count, IntVec *tensors,
                      Error *error) {
    bool *used = mem_array(bool, count);
    Text path = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, model->order[i]);
        bool wanted = !count;
        for (int g = 0; g < count && tensor->piece_of == NONE; g++)
            if (select_matches_tensor(globs[g], tensor, &path))
                wanted = used[g] = true;
        if (wanted && tensor->piece_of == NONE)
            vec_push(tensors, model->order[i]);
    }
    text_free(&path);
    int unused = 0;
    while (unused < count && used[unused])
        unused++;
    free(used);
    if (unused == count)
        return true;
    return fail(error,
                "%s: no tensor matches '%s'; a pattern must match the whole path, as in '*%s*'",
                model->source, globs[unused], strchr(globs[unused], '*') ? "attn" : globs[unused]);
}

static int by_module_label(int a, int b, void *model) {
    return text_compare_naturally(model_module(model, a)->label, model_module(model, b)->label);
}

static int by_tensor_label(int a, int b, void *model) {
    return order_compare_names(model_tensor(model, a)->label, model_tensor(model, b)->label);
}

static void list_by_name(const Model *model, int index, const bool *wanted, IntVec *tensors) {
    const Module *module = model_module(model, index);
    int first = tensors->count;
    for (int at = module->first; at < module->own; at++)
        if (wanted[model->order[at]])
            vec_push(tensors, model->order[at]);
    if (tensors->count > first)
        sort_indices(tensors->items + first, tensors->count - first, by_tensor_label,
                     (void *)model);
    IntVec children = {0};
    for (int i = 0; i < module->child_count; i++)
        vec_push(&children, module->children[i]);
    if (children.count)
        sort_indices(children.items, children.count, by_module_label, (void *)model);
    for (int i = 0; i < children.count; i++)
        list_by_name(model, children.items[i], wanted, tensors);
    vec_free(&children);
}

void tensors_sort_by_name(const Model *model, IntVec *tensors) {
    bool *wanted = mem_array(bool, model_tensor_count(model));
    for (int i = 0; i < tensors->count; i++)
        wanted[tensors->items[i]] = true;
    tensors->count = 0;
    list_by_name(model, ROOT_MODULE, wanted, tensors);
    free(wanted);
}

static const Tensor *tensor_at(const Table *table, int item) {
    return model_tensor(table->outline.subject->model, item);
}

static const char *path_text(const Table *table, int item, Cell *cell) {
    if (tensor_form(tensor_at(table, item))->absence)
        cell->style = STYLE_DIM;
    return tensor_add_name(&cell->scratch, tensor_at(table, item));
}

static const char *shape_text(const Table *table, int item, Cell *cell) {
    array_add_shape(&cell->scratch, tensor_form(tensor_at(table, item)));
    return text_string(&cell->scratch);
}

const char *tensor_dtype_text(const Table *table, int item, Cell *cell) {
    (void)cell;
    return dtype_name(tensor_form(tensor_at(table, item))->dtype);
}

static const char *kind_text(const Table *table, int item, Cell *cell) {
    Kind kind = tensor_at(table, item)->kind;
    cell->style = kind == KIND_PARAMETER ? STYLE_DIM : STYLE_PLAIN;
    return kind_names[kind];
}

static const char *trainable_text(const Table *table, int item, Cell *cell) {
    static const char *const words[] = {"-", "no", "yes"};
    static const Style styles[] = {STYLE_DIM, STYLE_FROZEN, STYLE_PLAIN};
    cell->style = styles[tensor_at(table, item)->trainable];
    return words[tensor_at(table, item)->trainable];
}

double tensor_count_number(const Table *table, int item) {
    const Array *array = tensor_form(tensor_at(table, item));
    return array->rank == NONE ? NAN : (double)array->count;
}

const char *tensor_count_text(const Table *table, int item, Cell *cell) {
    const Array *array = tensor_form(tensor_at(table, item));
    return array->rank == NONE ? "?" : cell_set(cell, number_grouped(array->count).text);
}

static double bytes_number(const Table *table, int item) {
    const Tensor *tensor = tensor_at(table, item);
    return tensor_is_sized(tensor) ? (double)tensor_bytes(tensor) : NAN;
}

static const char *bytes_text(const Table *table, int item, Cell *cell) {
    const Tensor *tensor = tensor_at(table, item);
    return tensor_is_sized(tensor) ? cell_set(cell, number_grouped(tensor_bytes(tensor)).text)
                                   : "?";
}

static const char *device_text(const Table *table, int item, Cell *cell) {
    (void)cell;
    return tensor_device(tensor_at(table, item)) ? tensor_device(tensor_at(table, item)) : "-";
}

static const char *note_text(const Table *table, int item, Cell *cell) {
    const Tensor *tensor = tensor_at(table, item);
    if (tensor_form(tensor)->is_left_out && tensor->tied_to == NONE) {
        cell->style = STYLE_DIM;
        return "not saved";
    }
    if (tensor_form(tensor)->absence && !tensor_form(tensor)->is_left_out) {
        cell->style = STYLE_ERROR;
        return "no data";
    }
    if (tensor->undecoded) {
        cell->style = STYLE_WARNING;
        return "stored";
    }
    if (tensor->tied_to == NONE)
        return "";
    cell_set(cell, "tied");
    if (!table->outline.width)
        text_addf(&cell->scratch, " to %s", tensor_path(tensor_at(table, tensor->tied_to)));
    return cell->scratch.data;
}

/* Tensors that share their traits differ in little else. */
static uint64_t row_likeness(const Table *table, int item) {
    const Tensor *tensor = tensor_at(table, item);
    if (tensor->tied_to != NONE || tensor->undecoded)
        return 0;
    return (uint64_t)(uintptr_t)tensor_traits(tensor) << 6 | tensor->kind << 2 | tensor->trainable;
}

const Column tensor_path_column = {.title = "path", .text = path_text};

void tensor_row_name(Outline *outline, int node, Text *text) {
    tensor_add_name(text, tensor_at((Table *)outline, outline->nodes.items[node].ref));
}

Target tensor_row_target(Outline *outline, int node) {
    return TARGET(TENSOR, outline->nodes.items[node].ref);
}

/* The longest form that fits: exact, rounded, or rounded and without the kinds. */
static void add_foot(Outline *outline, Line *line) {
    const Totals *totals = &((Summary *)outline)->totals;
    const Doubts *doubts = &outline->subject->model->doubts;
    describe_totals(line, totals, true);
    describe_doubts(line, doubts, totals, "; ");
    Totals shown = *totals;
    for (int form = 0; form < 2 && outline->width && line->width > outline->width; form++) {
        line_clear(line);
        describe_totals(line, &shown, false);
        describe_doubts(line, doubts, totals, "; ");
        memset(shown.by_kind, 0, sizeof shown.by_kind);
    }
}

static void done(Outline *outline) {
    free(((Summary *)outline)->counted);
    table_done(outline);
}

Table *summary_new(const Subject *subject, const Column *extra, int extra_count) {
    static const OutlineOps ops = {.line = table_line,
                                   .name = tensor_row_name,
                                   .target = tensor_row_target,
                                   .head = table_head,
                                   .foot = add_foot,
                                   .done = done};
    const Model *model = subject->model;
    bool guessed = false, off_cpu = false, noted = false;
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        guessed |= tensor->kind_guessed;
        off_cpu |= tensor_device(tensor) && !text_equal(tensor_device(tensor), "cpu");
        noted |= tensor_form(tensor)->absence || tensor->tied_to != NONE || tensor->undecoded;
    }
    bool recorded = model_totals(model)->frozen || model_totals(model)->unfrozen;
    const Column columns[] = {
        tensor_path_column,
        {"shape", shape_text, NULL, STYLE_SHAPE, 0, 0},
        {"dtype", tensor_dtype_text, NULL, STYLE_DTYPE, 0, 0},
        {guessed ? "kind (guess)" : "kind", kind_text, NULL, STYLE_PLAIN, 0, 7},
        {"trainable", trainable_text, NULL, STYLE_PLAIN, 0, recorded ? 6 : 9},
        {"params", tensor_count_text, tensor_count_number, STYLE_PLAIN, 0, 8},
        {"bytes", bytes_text, bytes_number, STYLE_PLAIN, 0, 4},
    };
    Table *table = outline_new(sizeof(Summary), &ops, subject);
    table_add_columns(table, columns, extra_count ? 3 : COUNT_OF(columns));
    if (extra_count)
        table->columns[1].dispensable = table->columns[2].dispensable = 10;
    else
        table->likeness = row_likeness;
    table_add_columns(table, extra, extra_count);
    if (off_cpu)
        table_add_columns(table, &(Column){"device", device_text, NULL, STYLE_PLAIN, 0, 5}, 1);
    if (noted)
        table_add_columns(table, &(Column){"note", note_text, NULL, STYLE_DIM, 7, 0}, 1);
    return table;
}

Table *summary_new_like(const Table *other) {
    Table *table = outline_new(sizeof(Summary), other->outline.ops, other->outline.subject);
    table_add_columns(table, other->columns, other->column_count);
    table->likeness = other->likeness;
    return table;
}

/* Shared storage counts once among the rows, even if its first name is not one of them. */
void summary_count(Table *table, int index) {
    const Model *model = table->outline.subject->model;
    Summary *summary = (Summary *)table;
    if (!summary->counted)
        summary->counted = mem_array(bool, model_tensor_count(model));
    const Tensor *tensor = model_tensor(model, index);
    int storage = tensor->tied_to == NONE ? index : tensor->tied_to;
    totals_add_tensor_as(&summary->totals, tensor, summary->counted[storage]);
    summary->counted[storage] = true;
}

void summary_set_tensors(Table *table, const IntVec *tensors, int column, bool reversed) {
    for (int i = 0; i < tensors->count; i++)
        summary_count(table, tensors->items[i]);
    table_set_items(table, tensors, column, reversed);
}

static cJSON *row_to_json(const Model *model, const Tensor *tensor, RoleTrail *trail) {
    cJSON *json = tensor_to_json(model, tensor);
    Role role = role_of_next_tensor(model, tensor, trail);
    json_add_text(json, "role", slot_role_name(role.slot));
    json_add(json, "layer", int_or_null(role.layer));
    return json;
}

void summary_to_json(JsonWriter *writer, const Table *table) {
    const Model *model = table->outline.subject->model;
    RoleTrail trail = {0};
    json_begin_object(writer, NULL);
    json_begin_array(writer, "tensors");
    for (int i = 0; i < table->outline.nodes.count; i++)
        json_write(writer, NULL,
                   row_to_json(model, tensor_at(table, table->outline.nodes.items[i].ref), &trail));
    json_end(writer);
    json_write(writer, "totals", totals_to_json(&((const Summary *)table)->totals));
    caveats_to_json(writer, model);
    json_end(writer);
}
