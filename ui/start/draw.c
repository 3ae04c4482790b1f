/* What surrounds the start screen's rows. */
#include "ui/start/start.h"

enum { DETAIL_ROWS = 2, FEWEST_ROWS = 8 };

static void put_and_free(Rect area, int row, Line *line) {
    line_truncate(line, area.width);
    terminal_put(area, row, line, LOOK_NORMAL);
    line_free(line);
}

static void add_source(Line *line, const char *source, int width) {
    Text shown = {0};
    text_add_source(&shown, source);
    line_add_tail(line, STYLE_ACCENT, text_string(&shown), MAX(width, 1));
    text_free(&shown);
}

void start_draw_heading(Screen *screen, Rect title, Rect row) {
    const Start *start = (const Start *)screen;
    Line line = {0};
    if (screen->app->opening) {
        line_add(&line, STYLE_BOLD, " Opening ");
        add_source(&line, start->opened, title.width - line.width - 1);
    } else if (start->marked) {
        line_add(&line, STYLE_BOLD, " Compare ");
        add_source(&line, start->marked, title.width / 2);
        line_add(&line, STYLE_BOLD, " with which model?");
    } else {
        line_add(&line, STYLE_BOLD, " Open which model?");
        line_add(&line, STYLE_DIM, "  tenscope --help lists the commands");
    }
    put_and_free(title, 0, &line);
    rect_take_left(&row, 1);
    screen->caret = prompt_draw(&start->prompt, row, (Rect){0});
}

static void draw_advice(Rect area) {
    static const char *const examples[][2] = {
        {"~/runs/checkpoint-500", "a file or a folder; Tab completes it"},
        {"hf://Qwen/Qwen3-8B", "a model on the Hub, without downloading it"},
        {"https://HOST/model.gguf", "a file on a server"},
        {"s3://BUCKET/run/", "a file or a folder in a bucket"},
    };
    static const char *const paragraph[] = {
        "No model was found in this folder, the Hugging Face cache or Ollama's store.",
        "Open the sample, or type a source:",
    };
    int row = 0;
    Line line = {0};
    for (int i = 0; i < COUNT_OF(paragraph); i++) {
        line_add(&line, STYLE_PLAIN, paragraph[i]);
        put_and_free(area, row++, &line);
    }
    row++;
    for (int i = 0; i < COUNT_OF(examples); i++) {
        line_addf(&line, STYLE_ACCENT, "  %-26s", examples[i][0]);
        line_add(&line, STYLE_DIM, examples[i][1]);
        put_and_free(area, row++, &line);
    }
    line_add(&line, STYLE_PLAIN, "A program is listed here while it runs as ");
    line_add(&line, STYLE_ACCENT, "tenscope run -- python SCRIPT");
    put_and_free(area, row + 1, &line);
}

/* A long caveat takes the summary's row too, and then loses its start, which is a path. */
static void draw_glance(const Glance *glance, Rect area) {
    Page *page = page_new(NULL);
    const Line *caveat = &glance->caveat;
    if (caveat->width)
        page_add_wrapped(page, caveat->spans.items[0].style, caveat->text.data, MAX(area.width, 1));
    if (glance->summary.width && page->entries.count < area.height) {
        Line summary = {0};
        line_add_line(&summary, &glance->summary);
        put_and_free(rect_take_top(&area, 1), 0, &summary);
    }
    int first = MAX(page->entries.count - area.height, 0);
    for (int i = first; i < page->entries.count; i++)
        terminal_put(area, i - first, &page->entries.items[i].line, LOOK_NORMAL);
    outline_free(&page->outline);
}

static void draw_details(const Start *start, Rect area) {
    const Node *node = start_node(start);
    rect_take_top(&area, 1);
    rect_take_left(&area, 1);
    rect_take_right(&area, 1);
    if (node && node->kind == ROW_ITEM && start->catalogue.items.items[node->ref].glance)
        draw_glance(start->catalogue.items.items[node->ref].glance, area);
}

void start_draw(Screen *screen, Rect area) {
    Start *start = (Start *)screen;
    if (area.height >= FEWEST_ROWS)
        draw_details(start, rect_take_bottom(&area, 1 + DETAIL_ROWS));
    if (start->list.outline->rows.count)
        list_draw(screen, area);
    if (catalogue_is_empty(&start->catalogue) && !start->prompt.text.length) {
        rect_take_top(&area, start->list.outline->rows.count + 2);
        rect_take_left(&area, 1);
        draw_advice(area);
    }
    if (!screen->app->opening)
        start_read_rows_in_view(start);
}

static void add_row_hints(const Start *start, const Node *node, Line *line) {
    if (node->kind == ROW_MORE) {
        keys_add_hint(line, "Enter", "show all");
        return;
    }
    keys_add_hint(line, "Enter", start->marked ? "compare" : "open");
    if (start_completes(start))
        keys_add_hint(line, "Tab", "complete");
    if (!start->marked)
        keys_add_hint(line, start_completes(start) ? "Ctrl-T" : "Tab", "mark to compare");
}

void start_add_footer(Screen *screen, Line *line, int width) {
    const Start *start = (const Start *)screen;
    (void)width;
    if (screen->app->opening) {
        keys_add_hint(line, "Esc", "stop");
        return;
    }
    if (start_node(start))
        add_row_hints(start, start_node(start), line);
    if (start->prompt.text.length) {
        keys_add_hint(line, "Esc", "clear");
    } else {
        keys_add_hint(line, "Ctrl-R", "look again");
        keys_add_hint(line, "Esc", start->marked ? "unmark" : "quit");
    }
}
