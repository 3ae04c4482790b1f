/* The details of a module: its totals, and a table of its tensors in which like layers fold. */
#include "base/number.h"
#include "report/describe.h"
#include "report/details/details.h"
#include "report/measured.h"

enum { WIDEST_PATH = 56 };

/* A tensor, or a run whose first member follows. Its path starts below module `base`. */
typedef struct {
    Target target;
    int base, depth;
    int64_t stands_for; /* tensors */
} Entry;

typedef struct {
    const Model *model;
    VEC(Entry) entries;
    int most;
} Listed;

/* `place` has the base, the depth, and how many times the module repeats in all. */
static void list_module(Listed *listed, int index, Entry place) {
    const Model *model = listed->model;
    const Module *module = model_module(model, index);
    for (int at = module->first; at < module->own && listed->entries.count < listed->most; at++)
        vec_push(&listed->entries,
                 {TARGET(TENSOR, model->order[at]), place.base, place.depth, place.stands_for});
    for (int i = 0; i < module->child_count && listed->entries.count < listed->most;) {
        int child = module->children[i];
        const Module *own = model_module(model, child);
        int run = MAX(own->run, 1);
        i += run;
        if (run == 1 || own->first == own->end) {
            list_module(listed, child, place);
            continue;
        }
        vec_push(&listed->entries, {{TARGET_MODULE, child, run, 0}, place.base, place.depth, 0});
        list_module(
            listed, child,
            (Entry){.base = child, .depth = place.depth + 1, .stands_for = place.stands_for * run});
    }
}

/* Its path without that of module `base`, if it starts with that. */
static const char *path_below(const Model *model, int base, const Tensor *tensor, Text *scratch) {
    Text prefix = {0};
    model_add_path(&prefix, model, ROOT_MODULE, base);
    if (prefix.length)
        text_add(&prefix, ".");
    const char *path = tensor_peek_name(tensor, scratch);
    if (text_starts(path, text_string(&prefix)))
        path += prefix.length;
    text_free(&prefix);
    return path;
}

/* Types start at `path_width`, unless a long path needs the room that a short type leaves. */
static void add_entry(Page *page, const Entry *entry, int path_width, int width) {
    const Model *model = page->outline.subject->model;
    Line *line = page_add_link(page, entry->target);
    Text path = {0};
    line_space(line, MIN(2 * entry->depth, path_width / 3));
    if (entry->target.kind == TARGET_MODULE) {
        run_add_path(&path, model, entry->base, entry->target.index, entry->target.run);
        line_add_tail(line, STYLE_PLAIN, text_string(&path), path_width - line->width);
        line_addf(line, STYLE_ACCENT, " ×%d", entry->target.run);
    } else {
        const Tensor *tensor = model_tensor(model, entry->target.index);
        Line type = {0};
        describe_array(&type, tensor_form(tensor));
        line_add_tail(line, tensor->piece_of == NONE ? STYLE_PLAIN : STYLE_DIM,
                      path_below(model, entry->base, tensor, &path),
                      MAX(width - type.width, path_width) - line->width - 1);
        line_space(line, MAX(MIN(path_width, WIDEST_PATH) - line->width, 1));
        line_add_line(line, &type);
        line_free(&type);
    }
    text_free(&path);
}

/* Of a run, its first member stands for all. */
static void add_table(Page *page, int index, int width, int rows) {
    const Model *model = page->outline.subject->model;
    const Module *module = model_module(model, index);
    int room = MAX(rows - page->entries.count, 1);
    int widest = 0;
    Listed listed = {.model = model, .most = room + 1};
    list_module(&listed, index, (Entry){.base = index, .stands_for = 1});
    int shown = listed.entries.count > room ? room - 1 : listed.entries.count;
    int64_t left_out = module->end - module->first;
    Line type = {0};
    for (int i = 0; i < shown; i++) {
        line_clear(&type);
        const Entry *entry = &listed.entries.items[i];
        if (entry->target.kind == TARGET_TENSOR)
            describe_array(&type, tensor_form(model_tensor(model, entry->target.index)));
        widest = CLAMP(type.width, widest, width / 2);
        left_out -= entry->stands_for;
    }
    for (int i = 0; i < shown; i++)
        add_entry(page, &listed.entries.items[i], width - widest, width);
    if (shown < listed.entries.count)
        line_addf(page_add(page), STYLE_DIM, "and %s more", number_grouped(left_out).text);
    vec_free(&listed.entries);
    line_free(&type);
}

static void add_kinds(Page *page, const Totals *totals) {
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (totals->by_kind[kind])
            line_addf(page_add(page), STYLE_DIM, "  %s %s",
                      number_grouped(totals->by_kind[kind]).text, kind_phrases[kind]);
}

void details_add_module(Page *page, int index, int run, int width, int rows) {
    const Subject *subject = page->outline.subject;
    const Module *module = model_module(subject->model, index);
    Totals totals = run_totals(subject->model, index, run);
    Text path = {0};
    run_add_path(&path, subject->model, ROOT_MODULE, index, run);
    page_add_wrapped(page, STYLE_BOLD, index == ROOT_MODULE ? module->label : text_string(&path),
                     width);
    text_free(&path);
    if (run == 1)
        details_add_role(page, TARGET(MODULE, index));
    if (module->type || run > 1) {
        Line *line = page_add(page);
        describe_type(line, module);
        if (module->type_guessed)
            line_add_fact(line, STYLE_DIM, "a guess");
        if (run > 1)
            line_add_fact(line, STYLE_ACCENT, "×%d, each %s", run,
                          number_grouped(module->totals->elements).text);
    }
    page_add_wrapped(page, STYLE_DIM, module->config ? module->config : "", width);
    Line *line = page_add(page);
    describe_count(line, STYLE_PLAIN, &totals);
    if (index != ROOT_MODULE && totals.elements) {
        double share = (double)totals.elements / (double)model_totals(subject->model)->elements;
        line_add_fact(line, STYLE_PLAIN, "%s", number_percent(share).text);
    }
    line_add_fact(line, STYLE_PLAIN, "%s", number_bytes(totals.bytes).text);
    if (totals_are_mixed(&totals))
        add_kinds(page, &totals);
    line = page_add(page);
    line_add(line, STYLE_PLAIN, number_counted(totals.tensors, "tensor").text);
    if (totals_frozen(&totals))
        line_add_fact(line, STYLE_FROZEN, "frozen");
    else if (totals.unfrozen)
        line_add_fact(line, STYLE_PLAIN, "%s trainable", number_grouped(totals.trainable).text);
    if (totals.absent)
        line_add_fact(line, STYLE_ERROR, "%s without data", number_grouped(totals.absent).text);
    if (model_is_profiled(subject->model)) {
        ModuleProfile profile = run_profile(subject->model, index, run);
        measured_add_times(page_add(page), profile);
        if (profile.saved_bytes != NONE)
            line_addf(page_add(page), STYLE_PLAIN, "%s saved for the backward pass",
                      number_bytes(profile.saved_bytes).text);
    }
    if (subject->costs) {
        Cost cost = run_cost(subject, index, run);
        describe_cost(page_add(page), cost);
        if (cost.waits)
            describe_waits(page_add(page), subject, cost, INT32_MAX);
    }
    page_add(page);
    add_table(page, index, width, rows);
}
