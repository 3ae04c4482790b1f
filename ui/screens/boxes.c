#include "ui/screens/boxes.h"

#include "report/graph/boxes/levels.h"
#include "report/graph/lanes/lanes.h"

enum { CONTEXT_ROWS = 4, CONTEXT_COLUMNS = 6, SIDEWAYS_COLUMNS = 16, USUAL_ROOM = 78 };

static int cursor_node(const List *list) {
    return lanes_folded_node(list->outline, list_node(list));
}

void boxes_forget(BoxesView *view) {
    diagram_free(view->diagram);
    folded_edges_free(view->edges);
    view->diagram = NULL;
    view->edges = NULL;
}

/* Lays out the level of the cursor, if it is not yet, and returns the cursor's box. Keys may come
 * before anything is drawn. */
static int prepare(BoxesView *view, const List *list) {
    const Folded *folded = lanes_folded_graph(list->outline);
    int node = cursor_node(list);
    int level = level_around(folded, node);
    int room = view->area.width ? view->area.width : USUAL_ROOM;
    if (!view->edges)
        view->edges = folded_edges_new(folded);
    if (!view->diagram || level != view->level || room != view->room) {
        diagram_free(view->diagram);
        view->diagram = diagram_new(list->outline->subject, folded, view->edges, level, room);
        if (level != view->level) {
            view->x = 0;
            view->y = 0;
        }
        view->level = level;
        view->room = room;
        view->previous = NONE;
        view->shown = NONE;
    }
    return diagram_box_of(view->diagram, node);
}

/* The start of a window of `size` that shows a stretch, with some context, and moves the least. */
static int bring_into_view(int start, int size, int at, int length, int context) {
    context = CLAMP((size - length) / 2, 0, context);
    return MIN(MAX(start, at + length + context - size), at - context);
}

static void keep_in_bounds(BoxesView *view) {
    Extent whole = diagram_extent(view->diagram);
    view->x = CLAMP(view->x, 0, whole.width - view->area.width);
    view->y = CLAMP(view->y, 0, whole.height - view->area.height);
}

static void follow_cursor(BoxesView *view, int box) {
    Extent own = diagram_box_extent(view->diagram, box);
    if (box != view->shown) {
        view->x = bring_into_view(view->x, view->area.width, own.x, own.width, CONTEXT_COLUMNS);
        view->y = bring_into_view(view->y, view->area.height, own.y, own.height, CONTEXT_ROWS);
    }
    view->shown = box;
    keep_in_bounds(view);
}

/* A narrow diagram lies in the middle. */
static int left_margin(const BoxesView *view) {
    return MAX(view->area.width - diagram_extent(view->diagram).width, 0) / 2;
}

static void draw_cursor(BoxesView *view, int box, Rect area) {
    Line line = {0};
    Extent title = diagram_add_title(view->diagram, box, &line);
    int hidden = MAX(view->x - title.x, 0);
    rect_take_left(&area, MAX(title.x - view->x, 0));
    area.width = MIN(area.width, line.width - hidden);
    terminal_put_from(area, title.y - view->y, &line, hidden, LOOK_CURSOR);
    line_free(&line);
}

static void draw_breadcrumb(const BoxesView *view, const List *list, Rect row) {
    Line line = {0};
    Line hints = {0};
    if (diagram_extent(view->diagram).width > view->area.width)
        keys_add_hint(&hints, "<>", "pan");
    if (level_exists(lanes_folded_graph(list->outline), cursor_node(list)))
        keys_add_hint(&hints, "Enter", "in");
    if (view->level)
        keys_add_hint(&hints, "Esc", "out");
    level_add_breadcrumb(&line, lanes_folded_graph(list->outline), view->level, row.width);
    if (line.width + 2 + hints.width <= row.width) {
        line_pad(&line, row.width - hints.width);
        line_add_line(&line, &hints);
    }
    screen_draw_line(row, &line);
    line_free(&hints);
}

void boxes_draw(BoxesView *view, OpList *ops, Rect area) {
    List *list = &ops->list;
    Rect margin = list_draw_pane(list, &area);
    Rect top = rect_spare_top(&area, 3);
    Rect bottom = rect_spare_bottom(&area, 12);
    rect_spare_top(&area, 24); /* some air, in a tall window */
    if (area.height != view->area.height)
        view->shown = NONE;
    view->area = area;
    int box = prepare(view, list);
    follow_cursor(view, box);
    draw_breadcrumb(view, list, top);
    Line line = {0};
    list->outline->width = MAX(area.width, 1);
    list->outline->ops->foot(list->outline, &line);
    terminal_put(bottom, 0, &line, LOOK_NORMAL);
    rect_take_left(&area, left_margin(view));
    for (int row = 0; row < area.height; row++) {
        line_clear(&line);
        diagram_add_row(view->diagram, view->y + row, box, &line);
        terminal_put_from(area, row, &line, view->x, LOOK_NORMAL);
    }
    line_free(&line);
    draw_cursor(view, box, area);
    list_draw_thumb(margin, area, view->y, diagram_extent(view->diagram).height);
}

/* After a move of its own, Esc goes out, and no longer back along the edges that were followed. */
static void go_to_node(List *list, int node) {
    list->trail.count = 0;
    list_move_to(list, lanes_node_for(list->outline, node));
}

static void go_to_box(BoxesView *view, List *list, int from, int box) {
    view->shown = NONE;
    if (box == NONE || box == from)
        return;
    view->previous = from;
    go_to_node(list, diagram_node_of(view->diagram, box));
}

static void open_box(BoxesView *view, OpList *ops, int box) {
    List *list = &ops->list;
    const Folded *folded = lanes_folded_graph(list->outline);
    int node = cursor_node(list);
    if (folded_node(folded, node)->kind == FOLDED_REPEATS)
        node = diagram_node_of(view->diagram, box);
    if (level_exists(folded, node))
        go_to_node(list, node + 1);
    else if (outline_has_children(list->outline, list_node(list))) /* which are its weights */
        op_list_act(&list->screen, ACTION_WEIGHT);
    else
        op_list_act(&list->screen, ACTION_OPEN);
}

static void jump(BoxesView *view, List *list, int box, int rows) {
    Extent own = diagram_box_extent(view->diagram, box);
    int found = diagram_box_near(view->diagram, own.x, own.y + rows);
    if (found == box)
        found = diagram_along(view->diagram, box, rows < 0 ? -1 : 1, NONE);
    view->y += rows;
    go_to_box(view, list, box, found);
}

static bool move(BoxesView *view, List *list, int box, Action action) {
    const Diagram *diagram = view->diagram;
    int page = MAX(view->area.height - CONTEXT_ROWS, 1);
    int height = diagram_extent(diagram).height;
    const struct {
        Action back, on;
        enum { ALONG, BESIDE, JUMP, SCROLL, PAN } way;
        int size;
    } moves[] = {
        {ACTION_UP, ACTION_DOWN, ALONG, 1},
        {ACTION_LEFT, ACTION_RIGHT, BESIDE, 1},
        {ACTION_PAGE_UP, ACTION_PAGE_DOWN, JUMP, page},
        {ACTION_HOME, ACTION_END, JUMP, height},
        {ACTION_WHEEL_UP, ACTION_WHEEL_DOWN, SCROLL, WHEEL_ROWS},
        {ACTION_PAGE_LEFT, ACTION_PAGE_RIGHT, PAN, SIDEWAYS_COLUMNS},
    };
    for (int i = 0; i < COUNT_OF(moves); i++) {
        if (action != moves[i].back && action != moves[i].on)
            continue;
        int step = action == moves[i].on ? moves[i].size : -moves[i].size;
        follow_cursor(view, box);
        if (moves[i].way == ALONG)
            go_to_box(view, list, box, diagram_along(diagram, box, step, view->previous));
        else if (moves[i].way == BESIDE)
            go_to_box(view, list, box, diagram_beside(diagram, box, step));
        else if (moves[i].way == JUMP)
            jump(view, list, box, step);
        else if (moves[i].way == SCROLL)
            view->y += step;
        else
            view->x += step;
        return true;
    }
    return false;
}

bool boxes_act(BoxesView *view, OpList *ops, Action action) {
    List *list = &ops->list;
    int box = prepare(view, list);
    if (action == ACTION_OPEN)
        open_box(view, ops, box);
    else if (action == ACTION_BACK && view->level && !list->trail.count)
        go_to_node(list, view->level);
    else
        return move(view, list, box, action) || op_list_act(&list->screen, action);
    return true;
}

void boxes_click(BoxesView *view, OpList *ops, int x, int y) {
    int box = prepare(view, &ops->list);
    if (!rect_holds(view->area, x, y))
        return;
    int clicked = diagram_box_at(view->diagram, x - view->area.x - left_margin(view) + view->x,
                                 y - view->area.y + view->y);
    if (clicked == box) {
        open_box(view, ops, box);
    } else if (clicked != NONE) {
        go_to_box(view, &ops->list, box, clicked);
        view->shown = clicked; /* it stays under the pointer, for a second click */
    }
}

void boxes_add_level(const OpList *ops, Text *text) {
    const Folded *folded = lanes_folded_graph(ops->list.outline);
    Text name = {0};
    level_add_name(&name, folded, level_around(folded, cursor_node(&ops->list)));
    if (name.length)
        command_add_name(text, name.data);
    text_free(&name);
}
