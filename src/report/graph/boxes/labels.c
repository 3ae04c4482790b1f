/* What boxes and wires say, and how much room that takes. */
#include "base/number.h"
#include "report/describe.h"
#include "report/graph/boxes/levels.h"
#include "report/graph/boxes/parts.h"
#include "report/graph/ops.h"

enum {
    LEAST_TEXT = 18,
    MOST_TEXT = 46,
    LONGEST_TITLE = 36, /* with a name and a type */
    LONGEST_WEIGHT_NAME = 18,
};

/* NULL for what lies outside the level. */
static const FoldedNode *node_of(const Diagram *diagram, int box) {
    const Box *own = &diagram->boxes.items[box];
    return own->role == BOX_INNER ? folded_node(diagram->folded, own->node) : NULL;
}

static int room_of(const Diagram *diagram, int box) {
    return diagram->layers[diagram->boxes.items[box].layer].text_room;
}

/* NULL unless it is a plain sum or product. */
static const char *sign_of(const Diagram *diagram, int box) {
    static const struct {
        const char *type, *sign;
    } signs[] = {{"Add", "+"}, {"add", "+"}, {"Mul", "×"}, {"mul", "×"}};
    const FoldedNode *node = node_of(diagram, box);
    if (!node || node->kind != FOLDED_OP ||
        level_exists(diagram->folded, diagram->boxes.items[box].node))
        return NULL;
    size_t length;
    const char *type = op_plain_type(&diagram->folded->model->graph->ops.items[node->ref], &length);
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (strlen(signs[i].type) == length && memcmp(signs[i].type, type, length) == 0)
            return signs[i].sign;
    return NULL;
}

/* Only a frame has room for names, and for more than two wires. */
static BoxForm form_of(const Diagram *diagram, int box) {
    const Box *own = &diagram->boxes.items[box];
    int wire = NONE;
    int wire_count = 0;
    for (int i = own->first_in; i < own[1].first_in; i++) {
        const Arrow *arrow = &diagram->arrows.items[diagram->ins[i]];
        if (arrow->named)
            return FORM_FRAME;
        if (diagram->boxes.items[arrow->from].wire != wire)
            wire_count++;
        wire = diagram->boxes.items[arrow->from].wire;
    }
    if (box_is_source(diagram, box) || box_is_sink(diagram, box))
        return wire_count > 1 ? FORM_FRAME : FORM_PORT;
    for (int i = own->first_out; i < own[1].first_out; i++)
        if (diagram->arrows.items[i].named)
            return FORM_FRAME;
    return wire_count == 2 && sign_of(diagram, box) ? FORM_SIGN : FORM_FRAME;
}

static bool are_same(const ValueType *a, const ValueType *b) {
    bool same =
        a->dtype == b->dtype && a->rank == b->rank && text_equal(a->container, b->container);
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->dims[axis].size == b->dims[axis].size &&
               (a->dims[axis].size >= 0 || text_equal(a->dims[axis].name, b->dims[axis].name));
    return same;
}

/* A wire goes without a label only if it is like all that enter its box. */
static bool needs_label(const Diagram *diagram, int box) {
    const Box *own = &diagram->boxes.items[box];
    if (own->wire == NONE || own->value == NONE)
        return false;
    bool is_like = !own->more_values && own[1].first_in > own->first_in;
    for (int i = own->first_in; is_like && i < own[1].first_in; i++) {
        const Arrow *arrow = &diagram->arrows.items[diagram->ins[i]];
        int value = diagram->boxes.items[arrow->from].value;
        is_like = !arrow->named && value != NONE &&
                  are_same(type_of_value(diagram->subject, value),
                           type_of_value(diagram->subject, own->value));
    }
    return !is_like;
}

void boxes_choose_forms(Diagram *diagram) {
    for (int box = 0; box < diagram->box_count; box++) {
        diagram->boxes.items[box].form = form_of(diagram, box);
        if (needs_label(diagram, box))
            diagram->layers[diagram->boxes.items[box].layer].labelled = true;
    }
}

void boxes_add_wire_label(const Diagram *diagram, int box, Line *line) {
    const Box *own = &diagram->boxes.items[box];
    if (own->wire == NONE || own->value == NONE || !diagram->layers[own->layer].labelled)
        return;
    describe_value_type_by(line, type_of_value(diagram->subject, own->value),
                           line->width + room_of(diagram, box));
    if (own->more_values)
        line_addf(line, STYLE_DIM, " +%d", own->more_values);
}

/* With its repeats: "layers.0-31". */
static void add_name(const Diagram *diagram, int box, Text *text) {
    const Folded *folded = diagram->folded;
    const Box *own = &diagram->boxes.items[box];
    if (own->node == NONE) {
        text_add(text, "outside");
    } else if (own->repeats == NONE) {
        level_add_short_name(text, folded, own->node);
    } else {
        const FoldedNode *repeats = folded_node(folded, own->repeats);
        int module = folded_node(folded, own->node)->module;
        while (model_module(folded->model, module)->depth >
               model_module(folded->model, repeats->module)->depth)
            module = model_module(folded->model, module)->parent;
        size_t stem;
        model_add_path(text, folded->model, level_path_start(folded, own->repeats), module);
        text_addf(text, "-%lld",
                  (long long)label_number(model_module(folded->model, repeats->ref)->label, &stem));
    }
}

/* Empties `note`, onto the last row if there is room. */
static void add_note(BoxText *text, Line *note, int room) {
    Line *last = text->note_count ? &text->notes[text->note_count - 1] : NULL;
    if (last && last->width + 2 + note->width <= room)
        line_space(last, 2);
    else
        last = &text->notes[text->note_count++];
    line_add_line(last, note);
    line_clear(note);
}

/* Its path from the op's module, if it lies in that. */
static void add_weight_name(const Model *model, int module, const Tensor *tensor, Line *line) {
    Text name = {0};
    if (model_contains(model, module, tensor->module))
        model_add_path(&name, model, module, tensor->module);
    text_addf(&name, "%s%s", name.length ? "." : "", tensor->label);
    line_add_tail(line, STYLE_DIM, text_string(&name), LONGEST_WEIGHT_NAME);
    text_free(&name);
}

static void add_weights(Diagram *diagram, int box, Line *note) {
    const Folded *folded = diagram->folded;
    int node = diagram->boxes.items[box].node;
    int count = 0;
    for (int i = 0; i < folded_uses(folded, node).count; i++) {
        int weight = boxes_weight(folded, node, i);
        const Tensor *tensor = weight == NONE ? NULL : model_tensor(folded->model, weight);
        if (!tensor || ++count > MOST_WEIGHTS)
            continue;
        Text shape = {0};
        array_add_shape(&shape, tensor_form(tensor));
        add_weight_name(folded->model, folded_node(folded, node)->module, tensor, note);
        line_addf(note, STYLE_SHAPE, " %s", text_string(&shape));
        line_truncate(note, MOST_TEXT);
        add_note(&diagram->text, note, room_of(diagram, box));
        text_free(&shape);
    }
    if (count > MOST_WEIGHTS)
        line_addf(&diagram->text.notes[diagram->text.note_count - 1], STYLE_DIM, " +%d",
                  count - MOST_WEIGHTS);
}

static void add_named_sources(Diagram *diagram, int box, Line *note) {
    const Box *own = &diagram->boxes.items[box];
    Text name = {0};
    int count = 0;
    for (int i = own->first_in; i < own[1].first_in; i++) {
        const Arrow *arrow = &diagram->arrows.items[diagram->ins[i]];
        if (!arrow->named || ++count > MOST_NAMED)
            continue;
        text_clear(&name);
        add_name(diagram, arrow->from, &name);
        line_add(note, STYLE_DIM, "← ");
        line_add_tail(note, STYLE_ACCENT, text_string(&name), room_of(diagram, box) - 2);
        add_note(&diagram->text, note, room_of(diagram, box));
    }
    if (count > MOST_NAMED)
        line_addf(&diagram->text.notes[diagram->text.note_count - 1], STYLE_DIM, " and %d more",
                  count - MOST_NAMED);
    text_free(&name);
}

static void add_marks(const Diagram *diagram, int box, Line *line) {
    const Box *own = &diagram->boxes.items[box];
    if (own->node == NONE)
        return;
    const FoldedNode *node = folded_node(diagram->folded, own->node);
    if (own->repeats != NONE)
        line_addf(line, STYLE_ACCENT, " ×%d",
                  folded_node(diagram->folded, own->repeats)->count + 1);
    else if (node->count && node->kind != FOLDED_SUBGRAPH)
        line_addf(line, STYLE_ACCENT, " ×%d", node->count);
    if (node->backward)
        line_add(line, STYLE_WARNING, node->recomputed ? " recomputed" : " bwd");
}

/* What it is: an op's type, a pattern, or a module's class. */
static void add_kind(const Diagram *diagram, int box, Line *line) {
    const Model *model = diagram->folded->model;
    const FoldedNode *node = node_of(diagram, box);
    Text title = {0};
    if (node->kind == FOLDED_OP) {
        describe_op_type(line, &model->graph->ops.items[node->ref]);
    } else if (node->kind == FOLDED_MODULE || node->kind == FOLDED_REPEATS) {
        if (!model_module(model, node->module)->type_guessed)
            describe_type(line, model_module(model, node->module));
    } else {
        folded_add_title(&title, diagram->folded, diagram->boxes.items[box].node);
        line_add(line, STYLE_TYPE, text_string(&title));
    }
    text_free(&title);
}

static void add_time(const Diagram *diagram, const Box *box, Line *line) {
    ModuleProfile profile = diagram->profiles[box->node];
    if (box->repeats != NONE)
        profile_add(&profile, diagram->profiles[box->repeats]);
    line_add(line, STYLE_PLAIN, folded_time(profile).text);
}

static void add_figure(const Diagram *diagram, int box, Line *line) {
    const Box *own = &diagram->boxes.items[box];
    const FoldedNode *node = node_of(diagram, box);
    if (node->kind == FOLDED_RUN)
        line_add(line, STYLE_DIM, number_counted(node->op_count, "op").text);
    else if (diagram->profiles)
        add_time(diagram, own, line);
    else if (own->parameters && !node->backward)
        line_add(line, STYLE_PLAIN, number_scaled((double)own->parameters).text);
}

/* Short of room, an op's type goes under its name and a module's class goes. Marks stay. */
static void add_inner_title(Diagram *diagram, int box, const char *name, Line *kind) {
    BoxText *text = &diagram->text;
    const FoldedNode *node = node_of(diagram, box);
    Line marks = {0};
    add_marks(diagram, box, &marks);
    add_kind(diagram, box, kind);
    add_figure(diagram, box, &text->figure);
    if (level_exists(diagram->folded, diagram->boxes.items[box].node))
        line_add(&text->title, STYLE_DIM, "▸ ");
    int room = room_of(diagram, box) - text->title.width - marks.width;
    room = MAX(text->figure.width ? room - text->figure.width - 2 : room, LEAST_TEXT - 4);
    bool is_module = node->kind == FOLDED_MODULE || node->kind == FOLDED_REPEATS;
    bool has_name = !text_equal(name, text_string(&kind->text)) && node->kind != FOLDED_RUN;
    line_truncate(kind, MAX(room, LEAST_TEXT));
    if (has_name && text_columns(name) + 2 + kind->width > MIN(room, LONGEST_TITLE)) {
        if (node->kind == FOLDED_OP)
            add_note(text, kind, room);
        else if (is_module || text_columns(name) + 2 + kind->width > room + LEAST_TEXT / 2)
            line_clear(kind);
    }
    if (has_name)
        line_add_tail(&text->title, STYLE_BOLD, name, MAX(room - kind->width, LEAST_TEXT - 4));
    else
        line_add_line(&text->title, kind);
    line_add_line(&text->title, &marks);
    if (has_name && kind->width) {
        line_space(&text->title, 2);
        line_add_line(&text->title, kind);
    }
    line_clear(kind);
    line_free(&marks);
}

static void add_port_title(Diagram *diagram, int box, const char *name) {
    Line *title = &diagram->text.title;
    bool is_inner = diagram->boxes.items[box].role == BOX_INNER;
    line_add(title, is_inner ? STYLE_ACCENT : STYLE_DIM, is_inner ? "● " : "○ ");
    line_add_tail(title, is_inner ? STYLE_BOLD : STYLE_DIM, name, room_of(diagram, box));
    add_marks(diagram, box, title);
}

const BoxText *boxes_write(Diagram *diagram, int box) {
    BoxText *text = &diagram->text;
    line_clear(&text->title);
    line_clear(&text->figure);
    while (text->note_count)
        line_clear(&text->notes[--text->note_count]);
    const FoldedNode *node = node_of(diagram, box);
    if (diagram->boxes.items[box].form == FORM_SIGN) {
        line_add(&text->title, STYLE_DIM, "(");
        line_add(&text->title, node->backward ? STYLE_WARNING : STYLE_BOLD, sign_of(diagram, box));
        line_add(&text->title, STYLE_DIM, ")");
        return text;
    }
    Text name = {0};
    Line spare = {0};
    add_name(diagram, box, &name);
    if (box_is_source(diagram, box) || box_is_sink(diagram, box))
        add_port_title(diagram, box, text_string(&name));
    else
        add_inner_title(diagram, box, text_string(&name), &spare);
    if (node && node->kind == FOLDED_OP)
        add_weights(diagram, box, &spare);
    add_named_sources(diagram, box, &spare);
    line_free(&spare);
    text_free(&name);
    return text;
}

static void measure_box(Diagram *diagram, int box, Line *label) {
    const BoxText *text = boxes_write(diagram, box);
    Spot *spot = spot_of(diagram, box);
    int width = text->title.width + (text->figure.width ? text->figure.width + 2 : 0);
    for (int i = 0; i < text->note_count; i++)
        width = MAX(width, text->notes[i].width);
    BoxForm form = diagram->boxes.items[box].form;
    int margins = form == FORM_FRAME ? 4 : 0;
    static const int lefts[] = {[FORM_FRAME] = 4, [FORM_SIGN] = 1, [FORM_PORT] = 0};
    spot->left = lefts[form];
    spot->right = MAX(width + margins - spot->left - 1, spot->left);
    spot->height = form == FORM_FRAME ? 3 + text->note_count : 1;
    line_clear(label);
    boxes_add_wire_label(diagram, box, label);
    spot->reach = label->width ? label->width + 1 : 0;
}

void boxes_measure(Diagram *diagram, int room) {
    enum { AROUND_TEXT = 6, FOR_A_WIRE = 2 };
    Line label = {0};
    for (int layer = 0; layer < diagram->layer_count; layer++) {
        Layer *own = &diagram->layers[layer];
        Spot *spots = diagram->spots.items + own->first_spot;
        int size = layer_size(diagram, layer);
        int boxes = 1; /* they come first, and no layer is without */
        while (boxes < size && spots[boxes].box != NONE)
            boxes++;
        int share = (room - FOR_A_WIRE * (size - boxes)) / boxes - AROUND_TEXT;
        own->text_room = CLAMP(share, LEAST_TEXT, MOST_TEXT);
        own->height = 1;
        for (int i = 0; i < boxes; i++) {
            measure_box(diagram, spots[i].box, &label);
            own->height = MAX(own->height, spots[i].height);
        }
    }
    line_free(&label);
}
