/* The start screen's cursor and keys. Every character is text, so that "qwen" does not quit. */
#include "ui/start/start.h"

static const char *typed(const Start *start) {
    return text_string(&start->prompt.text);
}

static const Node *node_at(const List *list, int row) {
    return &list->outline->nodes.items[list->outline->rows.items[row]];
}

const Node *start_node(const Start *start) {
    const List *list = &start->list;
    if (list_node(list) == NONE)
        return NULL;
    const Node *node = &list->outline->nodes.items[list_node(list)];
    return node->kind >= ROW_ITEM ? node : NULL;
}

static bool move_to_choice(List *list, int direction) {
    for (int row = list->cursor; row >= 0 && row < list->outline->rows.count; row += direction)
        if (node_at(list, row)->kind >= ROW_ITEM) {
            list->cursor = row;
            return true;
        }
    return false;
}

/* Takes the cursor off a heading, in this direction if there is a row that way. */
static void settle(List *list, int direction) {
    if (!move_to_choice(list, direction))
        move_to_choice(list, -direction);
}

/* A source that was typed in full wins over those that it is a part of. With no text, it is the one
 * that was open last. */
static void move_to_best(Start *start) {
    List *list = &start->list;
    const char *best = *typed(start) ? typed(start) : list->screen.app->source;
    list->cursor = 0;
    list->top = 0;
    for (int row = 0; row < list->outline->rows.count; row++) {
        const Node *node = node_at(list, row);
        if (node->kind == ROW_ITEM &&
            text_equal(start->catalogue.items.items[node->ref].source, best))
            list->cursor = row;
    }
}

void start_refresh(Start *start) {
    List *list = &start->list;
    list_set_outline(list, catalogue_outline(&start->catalogue, typed(start), &start->marked));
    if (!start->has_moved)
        move_to_best(start);
    settle(list, 1);
}

static void on_edit(Screen *screen, const char *text) {
    (void)text;
    ((Start *)screen)->has_moved = false;
    start_refresh((Start *)screen);
}

static void clear_text(Start *start) {
    static const PromptOps ops = {.label = "> ",
                                  .example = "type to filter, or a source such as hf://ORG/NAME",
                                  .edited = on_edit,
                                  .takes_path = true};
    prompt_close(&start->prompt);
    start->prompt = (Prompt){.ops = &ops, .screen = &start->list.screen};
}

static bool is_on_typed(const Start *start) {
    return start_node(start) && start_node(start)->kind == ROW_TYPED;
}

/* As a shell would pass it on: without the spaces of a paste, and with ~ expanded. */
static void add_typed_source(Text *source, const char *text) {
    const char *home = getenv("HOME");
    text += strspn(text, " ");
    if (home && (text_starts(text, "~/") || text_equal(text, "~"))) {
        text_add(source, home);
        text++;
    }
    text_add(source, text);
    while (text_ends(text_string(source), " "))
        text_truncate(source, source->length - 1);
}

static void open_chosen(Start *start, const char *source) {
    App *app = start->list.screen.app;
    bool compares = start->marked && !text_equal(start->marked, source);
    prompt_keep(&app->other, compares ? source : NULL);
    prompt_keep(&start->opened, compares ? start->marked : source);
    app_open(app, start->opened);
}

static void mark(Start *start, const char *source) {
    if (text_equal(start->marked, source)) {
        prompt_keep(&start->marked, NULL);
    } else if (start->marked) {
        open_chosen(start, source);
    } else if (is_on_typed(start)) {
        prompt_keep(&start->marked, source);
        clear_text(start);
        on_edit(&start->list.screen, "");
    } else {
        prompt_keep(&start->marked, source);
    }
}

static void unfold(Start *start, ShelfKind shelf) {
    int row = start->list.cursor;
    start->catalogue.shelves[shelf].is_unfolded = true;
    start_refresh(start);
    start->list.cursor = row;
}

static void choose(Start *start, Action action) {
    const Node *node = start_node(start);
    if (!node)
        return;
    Text source = {0};
    if (node->kind == ROW_MORE)
        unfold(start, node->ref);
    else if (node->kind == ROW_TYPED)
        add_typed_source(&source, typed(start));
    else
        list_name(&start->list.screen, &source);
    if (source.length && action == ACTION_MARK)
        mark(start, source.data);
    else if (source.length)
        open_chosen(start, source.data);
    text_free(&source);
}

static void go_back(Start *start) {
    if (*typed(start)) {
        clear_text(start);
        start_refresh(start);
    } else if (start->marked) {
        prompt_keep(&start->marked, NULL);
    } else {
        app_quit(start->list.screen.app);
    }
}

static bool move(Start *start, Action action) {
    static const struct {
        Action action;
        int direction;
    } moves[] = {{ACTION_UP, -1},  {ACTION_PAGE_UP, -1},  {ACTION_WHEEL_UP, -1},  {ACTION_HOME, 1},
                 {ACTION_DOWN, 1}, {ACTION_PAGE_DOWN, 1}, {ACTION_WHEEL_DOWN, 1}, {ACTION_END, -1}};
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (moves[i].action == action) {
            if (list_act(&start->list.screen, action))
                start->has_moved = true;
            settle(&start->list, moves[i].direction);
            return true;
        }
    return false;
}

static bool act(Screen *screen, Action action) {
    Start *start = (Start *)screen;
    if (action == ACTION_OPEN || action == ACTION_MARK)
        choose(start, action);
    else if (action == ACTION_BACK)
        go_back(start);
    else if (action == ACTION_RELOAD)
        start_search(start);
    else if (action == ACTION_REPAINT)
        terminal_repaint();
    else
        return move(start, action);
    return true;
}

bool start_completes(const Start *start) {
    return is_on_typed(start) && !strchr(typed(start), ':');
}

/* Until all is found, a word that matches nothing may yet be the name of something. */
static bool is_undecided(const Start *start) {
    bool is_source = catalogue_is_path(typed(start)) || strstr(typed(start), "://");
    if (catalogue_is_complete(&start->catalogue) || is_source || start->has_moved)
        return false;
    return !start_node(start) || is_on_typed(start);
}

static bool is_loading(const Screen *screen) {
    return screen->app->opening || is_undecided((const Start *)screen);
}

static void click(Start *start, const Input *input) {
    int before = start->list.cursor;
    list_click(&start->list.screen, input->x, input->y);
    if (start->list.cursor != before)
        start->has_moved = true;
    settle(&start->list, 1);
}

/* Other keys are meant for the model, and wait for it. */
static bool take_while_opening(App *app, const Input *input) {
    if (text_equal(input->key, "Esc"))
        job_cancel(&app->opening);
    else if (text_equal(input->key, "q") && !app->typed_ahead.count)
        app_quit(app);
    else
        return !*input->key;
    return true;
}

static bool edits_text(const Start *start, const Input *input) {
    bool moves_in_text = text_equal(input->key, "Home") || text_equal(input->key, "End");
    return input->character || text_equal(input->key, "Backspace") ||
           (moves_in_text && *typed(start));
}

static bool take(Screen *screen, const Input *input) {
    Start *start = (Start *)screen;
    Action action = keys_action(screen->scopes, input->key);
    if (screen->app->opening)
        return take_while_opening(screen->app, input);
    if ((action == ACTION_OPEN || action == ACTION_MARK) && is_undecided(start))
        return false;
    if (!*input->key) {
        click(start, input);
    } else if (text_equal(input->key, "Tab") && start_completes(start)) {
        prompt_input(&start->prompt, input);
        on_edit(screen, typed(start));
    } else if (edits_text(start, input) || !act(screen, action)) {
        prompt_input(&start->prompt, input);
    }
    return true;
}

static void close_screen(Screen *screen) {
    Start *start = (Start *)screen;
    start_stop_jobs(start);
    list_set_notice(&start->list, STYLE_PLAIN, NULL);
    catalogue_free(&start->catalogue);
    prompt_close(&start->prompt);
    free(start->marked);
    free(start->opened);
    list_close(screen);
}

Screen *start_screen_open(App *app) {
    static const ScreenOps ops = {.draw = start_draw,
                                  .act = act,
                                  .take = take,
                                  .is_loading = is_loading,
                                  .close = close_screen,
                                  .heading = start_draw_heading,
                                  .footer = start_add_footer};
    Start *start = screen_new(app, sizeof *start, &ops, IN(START));
    start->list.paneless = true;
    clear_text(start);
    start_search(start);
    return &start->list.screen;
}
