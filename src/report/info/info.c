#include "report/info/info.h"

#include "base/number.h"
#include "report/info/overview.h"

enum { PREVIEW_ITEMS = 8, PREVIEW_COLUMNS = 100, WIDEST_KEY = 44 };

/* `ref` is an index in `items`. For a line of a long text, `aux` is where the line starts. */
enum { NODE_PAGE, NODE_ITEM, NODE_TEXT_LINE };

typedef struct {
    const Meta *meta;
    const char *path; /* shown in place of its key, or NULL */
    int index;        /* in its parent */
    int key_width;    /* of the widest among its siblings */
} Item;

typedef struct {
    Page page;
    Arena arena;
    VEC(Item) items;
    bool complete; /* or else lists and long texts show only their start */
    int text_width;
} Info;

static bool has_children(const Meta *meta) {
    return meta->kind == META_GROUP || meta->kind == META_LIST;
}

static bool is_long_text(const Info *info, const Item *item) {
    const char *text = item->meta->text;
    if (item->meta->kind != META_TEXT || !item->meta->key)
        return false;
    size_t first_line = wrapped_length(text, MAX(info->text_width - item->key_width, 16));
    return text[first_line] || strchr(text, '\n');
}

static Style leaf_style(const Meta *meta) {
    if (meta->kind == META_TEXT)
        return STYLE_PLAIN;
    return meta->kind == META_NUMBER ? STYLE_SHAPE : STYLE_DTYPE;
}

static void add_leaf(const Meta *meta, bool quoted, Line *line) {
    const char *quote = quoted && meta->kind == META_TEXT ? "\"" : "";
    line_add(line, STYLE_DIM, quote);
    line_append(line, leaf_style(meta), meta->text, strlen(meta->text));
    line_add(line, STYLE_DIM, quote);
}

static bool is_flat_list(const Meta *meta) {
    return meta->kind == META_LIST && (!meta->first || !has_children(meta->first));
}

static void add_preview(const Meta *list, Line *line) {
    int shown = 0;
    line_add(line, STYLE_DIM, "[");
    for (const Meta *item = list->first; item && shown < PREVIEW_ITEMS; item = item->next) {
        line_add(line, STYLE_DIM, shown ? ", " : "");
        shown++;
        if (has_children(item))
            line_add(line, STYLE_DIM, "…");
        else
            add_leaf(item, true, line);
    }
    line_add(line, STYLE_DIM, shown < list->count ? ", …]" : "]");
}

static void add_value(const Info *info, int node, const Item *item, Line *line) {
    const Meta *meta = item->meta;
    const Outline *outline = &info->page.outline;
    bool unfolded = outline_has_children(outline, node) && outline->nodes.items[node].open;
    if (has_children(meta)) {
        if (meta->text)
            line_addf(line, STYLE_TYPE, "%s ", meta->text);
        if (!is_flat_list(meta) || meta->count > PREVIEW_ITEMS || unfolded)
            line_addf(line, STYLE_DIM, "%s ",
                      number_counted(meta->count, meta->kind == META_LIST ? "item" : "key").text);
        if (is_flat_list(meta) && !unfolded)
            add_preview(meta, line);
    } else if (!is_long_text(info, item)) {
        add_leaf(meta, !meta->key || !*meta->text, line);
    } else {
        line_addf(line, STYLE_DIM, "%s ", number_counted((int64_t)strlen(meta->text), "byte").text);
        size_t length = unfolded ? 0 : wrapped_length(meta->text, PREVIEW_COLUMNS / 2);
        line_append(line, STYLE_PLAIN, meta->text, length);
        line_add(line, STYLE_DIM, unfolded || !meta->text[length] ? "" : "…");
    }
}

static void add_line(Outline *outline, int node, Line *line) {
    const Info *info = (const Info *)outline;
    const Node *own = &outline->nodes.items[node];
    outline_add_indent(outline, node, line);
    if (own->kind == NODE_PAGE) {
        page_line(outline, node, line);
        return;
    }
    const Item *item = &info->items.items[own->ref];
    if (own->kind == NODE_TEXT_LINE) {
        const char *text = item->meta->text + own->aux;
        size_t length = wrapped_length(text, info->text_width);
        if (text[length - 1] == '\n')
            length--;
        line_append(line, STYLE_PLAIN, text, length);
        return;
    }
    int start = line->width;
    if (item->path)
        line_add(line, STYLE_DIM, item->path);
    else if (item->meta->key)
        line_add(line, own->depth ? STYLE_DIM : STYLE_BOLD, item->meta->key);
    else
        line_addf(line, STYLE_DIM, "%d", item->index);
    line_space(line, MAX(start + item->key_width - line->width, 0) + 2);
    add_value(info, node, item, line);
}

static bool add_item(Info *info, Item item, Error *error);

static bool add_children(Info *info, const Meta *parent, Error *error) {
    int key_width =
        parent->kind == META_LIST ? snprintf(NULL, 0, "%lld", (long long)parent->count - 1) : 0;
    for (const Meta *child = parent->first; child && child->key; child = child->next)
        if (child->kind != META_GROUP)
            key_width = CLAMP(text_columns(child->key), key_width, WIDEST_KEY);
    int index = 0;
    for (const Meta *child = parent->first; child; child = child->next)
        if (!add_item(info, (Item){child, NULL, index++, key_width}, error))
            return false;
    return true;
}

static bool add_item(Info *info, Item item, Error *error) {
    Outline *outline = &info->page.outline;
    item.meta =
        meta_read(item.meta, info->complete ? INT64_MAX : PREVIEW_ITEMS, &info->arena, error);
    if (!item.meta)
        return false;
    const Meta *meta = item.meta;
    int ref = info->items.count;
    vec_push(&info->items, item);
    bool printed = info->text_width == LIMIT_LINE_WIDTH || !info->complete;
    outline_begin(outline, NODE_ITEM, ref, 0,
                  printed || (outline->building == NONE && meta->kind == META_GROUP));
    bool ok = true;
    bool lists_children = has_children(meta);
    if (is_flat_list(meta)) /* its preview may be all that is shown, or all that there is */
        lists_children = info->complete && meta->count > PREVIEW_ITEMS;
    if (lists_children)
        ok = add_children(info, meta, error);
    else if (info->complete && is_long_text(info, &item))
        for (size_t at = 0; meta->text[at]; at += wrapped_length(meta->text + at, info->text_width))
            outline_add(outline, NODE_TEXT_LINE, ref, (int)at);
    outline_end(outline);
    return ok;
}

typedef struct {
    const InfoOptions *options;
    Arena *arena;
    Text path;
    VEC(Item) found;
} KeySearch;

/* A glob may leave out the groups that a key is in: hidden_size finds config.hidden_size. */
static bool key_matches(const KeySearch *search) {
    for (const char *tail = text_string(&search->path); tail; tail = strchr(tail, '.')) {
        if (*tail == '.')
            tail++;
        if (text_globs_path(search->options->globs, search->options->glob_count, tail))
            return true;
    }
    return false;
}

static void find_keys(KeySearch *search, const Meta *group) {
    size_t length = search->path.length;
    for (const Meta *child = group->first; child && child->key; child = child->next) {
        text_addf(&search->path, "%s%s", length ? "." : "", child->key);
        if (key_matches(search))
            vec_push(&search->found, {child, arena_string(search->arena, search->path.data), 0, 0});
        else
            find_keys(search, child);
        text_truncate(&search->path, length);
    }
}

static bool search_keys(KeySearch *search, const Model *model, Error *error) {
    find_keys(search, &model->metadata);
    text_free(&search->path);
    return search->found.count || fail(error, "%s: no metadata key matches '%s'", model->source,
                                       search->options->globs[0]);
}

static bool add_matches(Info *info, const InfoOptions *options, Error *error) {
    KeySearch search = {.options = options, .arena = &info->arena};
    bool ok = search_keys(&search, info->page.outline.subject->model, error);
    int key_width = 0;
    for (int i = 0; i < search.found.count; i++)
        key_width = CLAMP(text_columns(search.found.items[i].path), key_width, WIDEST_KEY);
    for (int i = 0; ok && i < search.found.count; i++) {
        search.found.items[i].key_width = key_width;
        ok = add_item(info, search.found.items[i], error);
    }
    vec_free(&search.found);
    return ok;
}

static void done(Outline *outline) {
    page_done(outline);
    vec_free(&((Info *)outline)->items);
    arena_free(&((Info *)outline)->arena);
}

static int text_width_for(const InfoOptions *options) {
    if (options->width)
        return MAX(options->width - 8, 16);
    return options->glob_count ? LIMIT_LINE_WIDTH : PREVIEW_COLUMNS + WIDEST_KEY;
}

Outline *info_new(const Subject *subject, const InfoOptions *options, Error *error) {
    static const OutlineOps ops = {.line = add_line, .done = done};
    Info *info = outline_new(sizeof(Info), &ops, subject);
    info->complete = options->width || options->glob_count;
    info->text_width = text_width_for(options);
    bool ok;
    if (options->glob_count) {
        ok = add_matches(info, options, error);
    } else {
        overview_add(&info->page, options->width);
        ok = add_children(info, &subject->model->metadata, error);
    }
    if (!ok) {
        outline_free(&info->page.outline);
        return NULL;
    }
    outline_refresh(&info->page.outline);
    return &info->page.outline;
}

static cJSON *matches_to_json(const Model *model, const InfoOptions *options, Error *error) {
    Arena arena = {0};
    KeySearch search = {.options = options, .arena = &arena};
    Meta matches = {0};
    bool ok = search_keys(&search, model, error);
    for (int i = 0; i < search.found.count; i++) {
        Meta *copy = meta_add(&arena, &matches, NULL, META_NULL, NULL);
        *copy = *search.found.items[i].meta;
        copy->key = search.found.items[i].path;
        copy->next = NULL;
    }
    cJSON *json = ok ? meta_to_json(&matches, error) : NULL;
    vec_free(&search.found);
    arena_free(&arena);
    return json;
}

bool info_to_json(JsonWriter *writer, const Model *model, const InfoOptions *options,
                  Error *error) {
    cJSON *metadata = options->glob_count ? matches_to_json(model, options, error)
                                          : meta_to_json(&model->metadata, error);
    if (!metadata)
        return false;
    json_begin_object(writer, NULL);
    overview_to_json(writer, model);
    json_write(writer, "metadata", metadata);
    json_end(writer);
    return true;
}
