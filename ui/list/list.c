#include "ui/list/list.h"

#include "base/map.h"
#include "ui/list/pane.h"

enum { CONTEXT_ROWS = 2, SIDEWAYS_COLUMNS = 16, PANE_FROM_WIDTH = 100 };

int list_node(const List *list) {
    const Outline *outline = list->outline;
    if (!outline || !outline->rows.count)
        return NONE;
    return outline->rows.items[CLAMP(list->cursor, 0, outline->rows.count - 1)];
}

int list_room(const App *app) {
    return app->size.height - 4;
}

static void keep_cursor_in_view(List *list) {
    int count = list->outline->rows.count;
    int height = list->rows.height; /* 0 until the list is first drawn */
    int context = MIN(CONTEXT_ROWS, (height - 1) / 2);
    list->cursor = CLAMP(list->cursor, 0, count - 1);
    if (height)
        list->top = CLAMP(list->top, list->cursor + context - height + 1, list->cursor - context);
    list->top = CLAMP(list->top, 0, count - MAX(height, 1));
}

void list_move_to(List *list, int node) {
    list->cursor = outline_reveal(list->outline, node);
    if (list->cursor < list->top || list->cursor >= list->top + list->rows.height)
        list->top = list->cursor - list_room(list->screen.app) / 3;
    keep_cursor_in_view(list);
}

void list_jump_to(List *list, int node) {
    if (list_node(list) != NONE && list_node(list) != node)
        vec_push(&list->trail, list_node(list));
    list_move_to(list, node);
}

static void remember_open(List *list, Arena *arena, Map *open, Text *name) {
    Outline *outline = list->outline;
    for (int row = 0; row < outline->rows.count; row++) {
        int node = outline->rows.items[row];
        if (!outline_has_children(outline, node))
            continue;
        text_clear(name);
        outline_name(outline, node, name);
        *map_at(open, arena_string(arena, text_string(name))) = outline->nodes.items[node].open;
    }
}

void list_set_outline(List *list, Outline *outline) {
    Arena arena = {0};
    Map open = {0};
    Text name = {0};
    int found = NONE;
    int offset = list->cursor - list->top;
    const char *wanted = NULL;
    Subject before = {.model = list->model}; /* the old outline may be from before a reload */
    if (list_node(list) != NONE) {
        list->outline->subject = &before;
        remember_open(list, &arena, &open, &name);
        text_clear(&name);
        outline_name(list->outline, list_node(list), &name);
        wanted = arena_string(&arena, text_string(&name));
    }
    list_set_notice(list, STYLE_PLAIN, NULL);
    for (int node = 0; wanted && node < outline->nodes.count; node++) {
        text_clear(&name);
        outline_name(outline, node, &name);
        int was_open = map_get(&open, text_string(&name));
        if (was_open != NONE)
            outline->nodes.items[node].open = was_open;
        if (found == NONE && text_equal(text_string(&name), wanted))
            found = node;
    }
    list->outline = outline;
    const Model *model = list->screen.app->subject.model;
    list->model = model ? model_retain(model) : NULL;
    if (wanted)
        outline_refresh(outline);
    if (found != NONE)
        list->cursor = outline_reveal(outline, found);
    list->top = list->cursor - offset;
    keep_cursor_in_view(list);
    text_free(&name);
    map_free(&open);
    arena_free(&arena);
}

void list_set_notice(List *list, Style style, const char *text) {
    list_search_end(list);
    outline_free(list->outline);
    model_release(list->model);
    free(list->notice);
    list->outline = NULL;
    list->model = NULL;
    list->notice = text ? mem_string(text) : NULL;
    list->notice_style = style;
    list->trail.count = 0;
}

static void draw_part(List *list, void (*make)(Outline *, Line *), Rect *area, bool at_top) {
    Line line = {0};
    if (make)
        make(list->outline, &line);
    if (line.width && at_top)
        terminal_put_from(rect_spare_top(area, 2), 0, &line, list->shift, LOOK_NORMAL);
    else if (line.width)
        terminal_put(rect_spare_bottom(area, 2), 0, &line, LOOK_NORMAL);
    line_free(&line);
}

void list_draw_thumb(Rect margin, Rect rows, int top, int count) {
    int64_t height = rows.height;
    if (count <= height)
        return;
    Line thumb = {0};
    line_add(&thumb, STYLE_DIM, "┃");
    int64_t length = MAX(height * height / count, 1);
    int64_t start = top * (height - length) / (count - height);
    for (int64_t row = start; row < start + length; row++)
        terminal_put(margin, rows.y - margin.y + (int)row, &thumb, LOOK_NORMAL);
    line_free(&thumb);
}

Rect list_draw_pane(List *list, Rect *area) {
    App *app = list->screen.app;
    bool with_pane = !list->paneless && !app->pane_hidden && area->width >= PANE_FROM_WIDTH;
    Rect pane = rect_take_right(area, with_pane ? CLAMP(area->width * 2 / 5, 42, 84) : 0);
    Rect margin = rect_take_right(area, 1);
    rect_take_left(area, 1);
    if (!with_pane)
        return margin;
    margin.x++; /* the thumb then runs on the divider */
    Line divider = {0};
    line_add(&divider, STYLE_DIM, "│");
    for (int row = 0; row < margin.height; row++)
        terminal_put(pane, row, &divider, LOOK_NORMAL);
    line_free(&divider);
    rect_take_left(&pane, 2);
    pane_draw(app, list_target(&list->screen), pane);
    return margin;
}

void list_draw(Screen *screen, Rect area) {
    List *list = (List *)screen;
    Outline *outline = list->outline;
    if (!outline) {
        screen_draw_notice(area, list->notice_style, list->notice ? list->notice : "");
        return;
    }
    Rect margin = list_draw_pane(list, &area);
    outline->width = MAX(area.width, 1);
    draw_part(list, outline->ops->head, &area, true);
    draw_part(list, outline->ops->foot, &area, false);
    list->rows = area;
    keep_cursor_in_view(list);
    Line line = {0};
    for (int row = 0; row < area.height && list->top + row < outline->rows.count; row++) {
        line_clear(&line);
        outline->ops->line(outline, outline->rows.items[list->top + row], &line);
        bool has_cursor = list->top + row == list->cursor && !list->hides_cursor;
        terminal_put_from(area, row, &line, list->shift, has_cursor ? LOOK_CURSOR : LOOK_NORMAL);
    }
    list_draw_thumb(margin, area, list->top, outline->rows.count);
    line_free(&line);
}

static bool move(List *list, Action action) {
    int page = MAX(list->rows.height - 1, 1);
    int count = list->outline->rows.count;
    const struct {
        Action action;
        int rows;
        bool scrolls;
    } moves[] = {
        {ACTION_UP, -1, false},
        {ACTION_DOWN, 1, false},
        {ACTION_PAGE_UP, -page, true},
        {ACTION_PAGE_DOWN, page, true},
        {ACTION_HOME, -count, true},
        {ACTION_END, count, true},
        {ACTION_WHEEL_UP, -WHEEL_ROWS, true},
        {ACTION_WHEEL_DOWN, WHEEL_ROWS, true},
    };
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (moves[i].action == action) {
            list->cursor = CLAMP(list->cursor + moves[i].rows, 0, count - 1);
            if (moves[i].scrolls)
                list->top += moves[i].rows;
            keep_cursor_in_view(list);
            return true;
        }
    if (action == ACTION_PAGE_LEFT)
        list->shift = MAX(list->shift - SIDEWAYS_COLUMNS, 0);
    else if (action == ACTION_PAGE_RIGHT)
        list->shift += SIDEWAYS_COLUMNS;
    else
        return false;
    return true;
}

static int levels_shown(const Outline *outline) {
    int deepest = 0;
    for (int row = 0; row < outline->rows.count; row++)
        deepest = MAX(deepest, outline->nodes.items[outline->rows.items[row]].depth);
    return deepest + 1;
}

static bool change_depth(List *list, Action action, int node) {
    Outline *outline = list->outline;
    bool lone_root = outline->nodes.items[0].end == outline->nodes.count;
    int fewest = lone_root ? 2 : 1; /* a lone root stays open */
    if (action == ACTION_DEEPER)
        outline_open_to_depth(outline, levels_shown(outline) + 1);
    else if (action == ACTION_SHALLOWER)
        outline_open_to_depth(outline, MAX(levels_shown(outline) - 1, fewest));
    else if (action == ACTION_OPEN_EVERYTHING)
        outline_open_to_depth(outline, INT32_MAX);
    else if (action == ACTION_CLOSE_EVERYTHING)
        outline_open_to_depth(outline, fewest);
    else if (action == ACTION_OPEN_ALL || action == ACTION_CLOSE_ALL)
        outline_set_open(outline, node, action == ACTION_OPEN_ALL, true);
    else if (action == ACTION_TOGGLE)
        outline_set_open(outline, node, !outline->nodes.items[node].open, false);
    else
        return false;
    int offset = list->cursor - list->top;
    list->cursor = outline_row_of(outline, node);
    list->top = list->cursor - offset;
    keep_cursor_in_view(list);
    return true;
}

static void go_sideways(List *list, int node, bool right) {
    const Node *own = &list->outline->nodes.items[node];
    bool branch = outline_has_children(list->outline, node);
    if (!right && list->shift)
        move(list, ACTION_PAGE_LEFT);
    else if (branch && own->open != right)
        change_depth(list, ACTION_TOGGLE, node);
    else if (right && branch)
        list->cursor++;
    else if (!right && own->parent != NONE)
        list->cursor = outline_row_of(list->outline, own->parent);
    keep_cursor_in_view(list);
}

static void go_to_counterpart(App *app, Target target) {
    const Graph *graph = app->subject.model->graph;
    Tab other = app->tab == TAB_GRAPH ? TAB_TREE : TAB_GRAPH;
    if (graph && target.kind == TARGET_OP)
        app_seek(app, TAB_TREE, TARGET(MODULE, graph->ops.items[target.index].module));
    else if (target.kind != TARGET_NONE && !app_seek(app, other, target))
        app_say(app, STYLE_DIM, graph ? "it has no ops" : "this source has no graph");
}

bool list_act(Screen *screen, Action action) {
    List *list = (List *)screen;
    App *app = screen->app;
    int node = list_node(list);
    if (node == NONE)
        return false;
    Target target = list_target(screen);
    if (action == ACTION_OPEN && outline_has_children(list->outline, node))
        change_depth(list, ACTION_TOGGLE, node);
    else if (action == ACTION_OPEN)
        app_follow(app, target);
    else if (action == ACTION_LEFT || action == ACTION_RIGHT)
        go_sideways(list, node, action == ACTION_RIGHT);
    else if (action == ACTION_BACK && list->trail.count)
        list_move_to(list, list->trail.items[--list->trail.count]);
    else if (action == ACTION_DETAILS && target.kind != TARGET_NONE)
        app_push(app, details_screen_open(app, target));
    else if (action == ACTION_PANE)
        app->pane_hidden = !app->pane_hidden;
    else if (action == ACTION_COUNTERPART && app->subject.model)
        go_to_counterpart(app, target);
    else
        return move(list, action) || change_depth(list, action, node) ||
               list_search_act(list, action);
    return true;
}

void list_click(Screen *screen, int x, int y) {
    List *list = (List *)screen;
    int row = list->top + y - list->rows.y;
    if (!list->outline || !rect_holds(list->rows, x, y) || row >= list->outline->rows.count)
        return;
    int node = list->outline->rows.items[row];
    int marker = list->rows.x + 2 * list->outline->nodes.items[node].depth;
    bool again = row == list->cursor;
    bool on_marker = outline_has_children(list->outline, node) && x >= marker && x < marker + 2;
    list->cursor = row;
    if (again || on_marker)
        screen->ops->act(screen, ACTION_OPEN);
}

bool list_is_loading(const Screen *screen) {
    const List *list = (const List *)screen;
    return !list->outline && !(list->notice && *list->notice);
}

Target list_target(Screen *screen) {
    List *list = (List *)screen;
    return list_node(list) == NONE ? (Target){0} : outline_target(list->outline, list_node(list));
}

bool list_seek(Screen *screen, Target target) {
    List *list = (List *)screen;
    int node = list->outline ? outline_find_target(list->outline, target) : NONE;
    if (node != NONE)
        list_move_to(list, node);
    return node != NONE;
}

void list_name(Screen *screen, Text *text) {
    List *list = (List *)screen;
    if (list_node(list) != NONE)
        outline_name(list->outline, list_node(list), text);
}

void list_close(Screen *screen) {
    List *list = (List *)screen;
    list_set_notice(list, STYLE_PLAIN, NULL);
    vec_free(&list->trail);
    free(list);
}
