#include "report/info/architecture.h"

#include "base/number.h"
#include "report/describe.h"
#include "report/doubts.h"
#include "report/info/figures.h"

enum { MOST_FACTS = 8, MOST_PARTS_SHOWN = 8, SEPARATOR_COLUMNS = 3 };

/* The least needed fact is the first to be shortened, and then the first to go. */
typedef enum { NEED_LEAST, NEED_LITTLE, NEED_SOME, NEED_MUCH, NEED_MOST } Need;

typedef struct {
    const char *text, *brief; /* `brief` may be NULL */
    Need need;
    Style style;
} Fact;

typedef struct {
    Arena arena;
    Fact items[MOST_FACTS];
    int count;
} Facts;

PRINTF_LIKE(2) static const char *words(Facts *facts, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&facts->arena, format, arguments);
    va_end(arguments);
    return text;
}

static void add_fact(Facts *facts, Need need, Style style, const char *text, const char *brief) {
    if (text && facts->count < MOST_FACTS)
        facts->items[facts->count++] = (Fact){text, brief, need, style};
}

static int columns_of(const Facts *facts) {
    int columns = -SEPARATOR_COLUMNS;
    for (int i = 0; i < facts->count; i++)
        if (facts->items[i].text)
            columns += SEPARATOR_COLUMNS + text_columns(facts->items[i].text);
    return columns;
}

/* What was shortened may fit in full once others have gone. */
static void lengthen(Facts *facts, const Fact *whole, int width) {
    for (int need = NEED_MOST; need >= NEED_LEAST; need--)
        for (int i = 0; i < facts->count; i++) {
            Fact *fact = &facts->items[i];
            if ((int)fact->need != need || !fact->text)
                continue;
            int more = text_columns(whole[i].text) - text_columns(fact->text);
            if (columns_of(facts) + more <= width)
                fact->text = whole[i].text;
        }
}

/* Frees the facts. */
static void put_facts(Facts *facts, Line *line, int width) {
    Fact whole[MOST_FACTS];
    memcpy(whole, facts->items, sizeof whole);
    for (Need need = NEED_LEAST; need <= NEED_MOST; need++)
        for (int i = facts->count - 1; i >= 0; i--)
            if (facts->items[i].need == need && facts->items[i].brief && columns_of(facts) > width)
                facts->items[i].text = facts->items[i].brief;
    for (Need need = NEED_LEAST; need < NEED_MOST; need++)
        for (int i = facts->count - 1; i >= 0; i--)
            if (facts->items[i].need == need && columns_of(facts) > width)
                facts->items[i].text = NULL;
    lengthen(facts, whole, width);
    for (int i = 0; i < facts->count; i++)
        if (facts->items[i].text)
            line_add_fact(line, facts->items[i].style, "%s", facts->items[i].text);
    line_truncate(line, width);
    arena_free(&facts->arena);
}

static bool is_tower(const BlueprintStack *stack) {
    return stack->modality == MODALITY_IMAGE || stack->modality == MODALITY_AUDIO;
}

static const char *kind_of(Facts *facts, const BlueprintStack *stack, Form form) {
    if (!form || !is_tower(stack))
        return form_names[form];
    return words(facts, "%s %s", stack_modality_names[stack->modality], form_names[form]);
}

static bool has_modality(const Blueprint *blueprint, Modality modality) {
    for (int i = 0; i < blueprint->stacks.count; i++)
        if (blueprint->stacks.items[i].modality == modality)
            return true;
    return false;
}

/* The encoder that the main stack goes with, as in a pair or in CLIP; or NULL. */
static const BlueprintStack *partner_of(const Blueprint *blueprint) {
    const BlueprintStack *main = blueprint->main;
    bool is_dual = main->form == FORM_ENCODER && !is_tower(main);
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        bool fits = blueprint->form == FORM_PAIR || (is_dual && is_tower(stack));
        if (fits && stack->form == FORM_ENCODER && !stack->is_stage && !main->is_stage)
            return stack;
    }
    return NULL;
}

static void add_kind(Facts *facts, const Blueprint *blueprint, const BlueprintStack *partner) {
    const BlueprintStack *main = blueprint->main;
    bool sees = has_modality(blueprint, MODALITY_IMAGE);
    bool hears = has_modality(blueprint, MODALITY_AUDIO);
    const char *text = kind_of(facts, partner ? partner : main, blueprint->form);
    const char *brief = NULL;
    if (partner && blueprint->form == FORM_ENCODER) {
        text = words(facts, "%s and text encoders", stack_modality_names[partner->modality]);
        brief = "2 encoders";
    } else if (blueprint->form == FORM_PAIR) {
        brief = form_names[FORM_PAIR];
    } else if (!is_tower(main) && (sees || hears)) {
        const char *senses = sees ? "vision" : "audio";
        brief = text;
        text = words(facts, "%s with %s%s", text ? text : "text", senses,
                     sees && hears ? " and audio" : "");
    }
    add_fact(facts, NEED_MUCH, STYLE_TYPE, text, brief);
}

/* "768", or "512 and 768" where they differ. */
static const char *both(Facts *facts, int64_t first, int64_t second) {
    if (first == NONE || first == second)
        return words(facts, "%s", number_grouped(second).text);
    return words(facts, "%s and %s", number_grouped(first).text, number_grouped(second).text);
}

static void add_layers(Facts *facts, const BlueprintStack *stack, const BlueprintStack *partner) {
    static const char *const names[] = {[RECURRENCE_MAMBA] = "Mamba",
                                        [RECURRENCE_MAMBA2] = "Mamba 2",
                                        [RECURRENCE_DELTA] = "linear attention",
                                        [RECURRENCE_CONV] = "convolution"};
    if (!stack->layer_count)
        return;
    const char *count = words(facts, "%s", number_counted(stack->layer_count, "layer").text);
    if (partner && partner->layer_count)
        count = words(facts, "%d + %d layers", partner->layer_count, stack->layer_count);
    const char *name = NULL;
    int recurring = 0;
    for (int i = 0; i < stack->layer_count; i++) {
        if (!stack->layers[i].recurrence)
            continue;
        name = names[stack->layers[i].recurrence];
        recurring++;
    }
    const char *text = count;
    if (recurring == stack->layer_count)
        text = words(facts, "%s with %s", count, name);
    else if (recurring)
        text = words(facts, "%s, %d with %s", count, recurring, name);
    add_fact(facts, NEED_MOST, STYLE_PLAIN, text, count);
}

static void add_heads(Facts *facts, const BlueprintStack *stack, const BlueprintStack *partner) {
    if (stack->heads == NONE)
        return;
    bool is_latent = false;
    for (int i = 0; i < stack->layer_count; i++)
        is_latent |= stack->layers[i].kv_rank != NONE;
    const char *text =
        words(facts, "%s head%s", both(facts, partner ? partner->heads : NONE, stack->heads),
              stack->heads == 1 ? "" : "s");
    const char *brief = is_latent ? text : NULL;
    if (is_latent)
        text = words(facts, "%s, latent KV", text);
    else if (stack->kv_heads != NONE && stack->kv_heads != stack->heads)
        text = words(facts, "%s, %s KV", text, number_grouped(stack->kv_heads).text);
    add_fact(facts, NEED_SOME, STYLE_PLAIN, text, brief);
}

static void add_inputs(Facts *facts, const BlueprintStack *stack) {
    int64_t image = setting_int(stack->settings, SETTING_IMAGE_SIZE, 0);
    int64_t patch = setting_int(stack->settings, SETTING_PATCH_SIZE, 0);
    if (stack->modality == MODALITY_IMAGE && image > 0 && patch > 0)
        add_fact(facts, NEED_LITTLE, STYLE_PLAIN,
                 words(facts, "%lld pixels in patches of %lld", (long long)image, (long long)patch),
                 words(facts, "%lld pixels", (long long)image));
    int64_t context = stack->context;
    if (context != NONE)
        add_fact(facts, NEED_LITTLE, STYLE_PLAIN,
                 words(facts, "context %s", number_grouped(context).text),
                 context % 1024 ? NULL : words(facts, "context %lldk", (long long)context / 1024));
    if (stack->vocabulary != NONE)
        add_fact(facts, NEED_LEAST, STYLE_PLAIN,
                 words(facts, "vocabulary %s", number_grouped(stack->vocabulary).text),
                 words(facts, "vocab %s", number_scaled((double)stack->vocabulary).text));
}

static void add_sizes(Facts *facts, const BlueprintStack *stack, const BlueprintStack *partner) {
    add_layers(facts, stack, partner);
    if (stack->width != NONE)
        add_fact(
            facts, NEED_MUCH, STYLE_PLAIN,
            words(facts, "width %s", both(facts, partner ? partner->width : NONE, stack->width)),
            NULL);
    add_heads(facts, stack, partner);
    add_inputs(facts, stack);
}

static void add_widths(Facts *facts, int64_t first, int64_t last) {
    if (first == NONE)
        return;
    const char *text = words(facts, "width %s", number_grouped(first).text);
    if (last != first)
        text = words(facts, "%s to %s", text, number_grouped(last).text);
    add_fact(facts, NEED_MUCH, STYLE_PLAIN, text, NULL);
}

static void add_stages(Facts *facts, const Blueprint *blueprint) {
    Stages stages = overview_stages(blueprint);
    add_fact(
        facts, NEED_MOST, STYLE_PLAIN,
        words(facts, "%s in %d stages", number_counted(stages.layers, "layer").text, stages.count),
        NULL);
    add_widths(facts, stages.narrowest, stages.widest);
}

static void add_convolutions(Facts *facts, const Convnet *net) {
    const char *kind = words(facts, "%d convolutions", net->convolutions);
    if (net->dimensions != 2)
        kind = words(facts, "%s in %d-D", kind, net->dimensions);
    add_fact(facts, NEED_MOST, STYLE_TYPE,
             net->has_attention ? words(facts, "%s, with attention", kind) : kind, kind);
    if (net->is_one_series) {
        int blocks = 0;
        for (int i = 0; i < net->stages.count; i++)
            blocks += net->stages.items[i].blocks;
        const char *count = words(facts, "%s", number_counted(blocks, "block").text);
        const char *text = words(facts, "%s in %d stages", count, net->stages.count);
        add_fact(facts, NEED_MUCH, STYLE_PLAIN, net->stages.count > 1 ? text : count, count);
        add_widths(facts, net->stages.items[0].first_width, vec_last(&net->stages)->width);
    }
    if (!net->is_one_series || net->stages.items[0].width == NONE)
        add_fact(facts, NEED_LITTLE, STYLE_PLAIN,
                 words(facts, "up to %s", number_counted(net->most_channels, "channel").text),
                 NULL);
    if (net->head)
        add_fact(facts, NEED_SOME, STYLE_PLAIN,
                 words(facts, "%s", number_counted(net->head->outputs, "output").text), NULL);
}

static void add_transformer(Facts *facts, const Blueprint *blueprint) {
    const BlueprintStack *partner = partner_of(blueprint);
    add_kind(facts, blueprint, partner);
    if (blueprint->main->is_stage)
        add_stages(facts, blueprint);
    else
        add_sizes(facts, blueprint->main, partner);
}

static void add_params(Facts *facts, const Blueprint *blueprint) {
    const Totals *totals = model_module(blueprint->layout->model, blueprint->layout->root)->totals;
    if (!totals->tensors)
        return;
    Text count = {0};
    doubted_count(&count, number_scaled((double)blueprint->params).text, totals);
    const char *text = words(facts, "%s params", text_string(&count));
    const char *brief = NULL;
    text_free(&count);
    if (blueprint->active_params == blueprint->params) {
        brief = text;
        text = words(facts, "%s, all active", text);
    } else if (blueprint->active_params != NONE) {
        text = words(facts, "%s, %s active", text,
                     number_scaled((double)blueprint->active_params).text);
    }
    add_fact(facts, NEED_MOST, STYLE_PLAIN, text, brief);
}

static void add_experts(Facts *facts, const BlueprintStack *stack) {
    if (stack->experts == NONE)
        return;
    const char *text = words(facts, "%s", number_counted(stack->experts, "expert").text);
    if (stack->active_experts != NONE)
        text = words(facts, "%s of %s", number_grouped(stack->active_experts).text, text);
    add_fact(facts, NEED_LITTLE, STYLE_PLAIN, text, NULL);
}

static void add_cache(Facts *facts, const Blueprint *blueprint) {
    CacheSize cache = blueprint_cache(blueprint->main);
    if (cache.per_token > 0) {
        Digits each = number_bytes(overview_cache_bytes(blueprint, cache.per_token));
        const char *text = words(facts, "%s of KV cache a token", each.text);
        const char *brief = words(facts, "KV cache %s/token", each.text);
        int64_t context = blueprint->main->context;
        bool levels_off = cache.window && (context == NONE || cache.window < context);
        Digits later = number_bytes(overview_cache_bytes(blueprint, cache.past_window));
        if (levels_off) {
            text = words(facts, "%s, %s past %s", text, cache.past_window ? later.text : "none",
                         number_grouped(cache.window).text);
            brief = words(facts, "KV cache ≤ %s/token", each.text);
        }
        add_fact(facts, NEED_MUCH, STYLE_PLAIN, text, brief);
    }
    int64_t state = overview_state_bytes(blueprint, &cache);
    if (state > 0)
        add_fact(facts, cache.per_token ? NEED_LEAST : NEED_MUCH, STYLE_PLAIN,
                 words(facts, "%s of state", number_bytes(state).text), NULL);
}

static const char *path_of(Facts *facts, const Model *model, int module) {
    Text path = {0};
    model_add_path(&path, model, ROOT_MODULE, module);
    const char *text = words(facts, "%s", text_string(&path));
    text_free(&path);
    return text;
}

bool architecture_describe(const Blueprint *blueprint, Line lines[ARCHITECTURE_LINES], int width) {
    const BlueprintStack *main = blueprint->main;
    const Layout *layout = blueprint->layout;
    if ((!main && !blueprint->convnet) || layout->root == NONE)
        return false;
    Facts facts = {0};
    if (layout->root != ROOT_MODULE)
        add_fact(&facts, NEED_MOST, STYLE_BOLD, path_of(&facts, layout->model, layout->root), NULL);
    if (main)
        add_transformer(&facts, blueprint);
    else
        add_convolutions(&facts, blueprint->convnet);
    put_facts(&facts, &lines[0], width);
    facts = (Facts){0};
    add_params(&facts, blueprint);
    if (main)
        add_experts(&facts, main);
    if (blueprint->dtype)
        add_fact(&facts, NEED_SOME, STYLE_DTYPE, dtype_name(blueprint->dtype), NULL);
    if (main)
        add_cache(&facts, blueprint);
    put_facts(&facts, &lines[1], width);
    return lines[0].width;
}

void architecture_add(Page *page, const Blueprints *parts, int width) {
    int shown = 0;
    for (int i = 0; i < parts->count && shown < MOST_PARTS_SHOWN; i++) {
        Line lines[ARCHITECTURE_LINES] = {0};
        bool is_known = architecture_describe(parts->items[i], lines, width);
        if (is_known)
            shown++;
        for (int j = 0; j < ARCHITECTURE_LINES; j++) {
            if (is_known && lines[j].width)
                line_add_line(page_add(page), &lines[j]);
            line_free(&lines[j]);
        }
    }
}

void architecture_add_stacks(Page *page, const Blueprints *parts, int width) {
    const Blueprint *blueprint = parts->items[0];
    if (blueprint->stacks.count < 2 || !blueprint->main || blueprint->main->is_stage)
        return;
    page_begin_section(page, "Stacks", true);
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        Facts facts = {0};
        add_fact(&facts, NEED_MOST, STYLE_DIM,
                 path_of(&facts, blueprint->layout->model, stack->module), NULL);
        add_fact(&facts, NEED_SOME, STYLE_TYPE, kind_of(&facts, stack, stack->form), NULL);
        add_sizes(&facts, stack, NULL);
        put_facts(&facts, page_add_link(page, TARGET(MODULE, stack->module)), width);
    }
    outline_end(&page->outline);
}
