#include "cli/output.h"

#include "lines/page.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uv.h>

/* Decided once, in output_init. */
static enum { NO_COLOUR, COLOURS_8, COLOURS_256 } palette;
static int terminal_columns; /* 0 in a pipe */
static void (*inherited_on_closed_pipe)(int);

void output_init(void) {
    inherited_on_closed_pipe = signal(SIGPIPE, SIG_IGN); /* a closed pipe ends a report quietly */
    terminal_columns = output_columns(0);
    const char *term = getenv("TERM"), *refused = getenv("NO_COLOR");
    if (!isatty(STDOUT_FILENO)) {
        static char buffer[64 << 10];
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    } else if (term && !text_equal(term, "dumb") && !text_starts(term, "vt") &&
               !(refused && *refused)) {
        palette = strstr(term, "256") || getenv("COLORTERM") ? COLOURS_256 : COLOURS_8;
    }
}

void output_hand_over(void) {
    fflush(stdout);
    signal(SIGPIPE, inherited_on_closed_pipe);
}

int output_columns_of(int descriptor, int otherwise) {
    struct winsize size;
    return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : otherwise;
}

int output_columns(int otherwise) {
    return output_columns_of(STDOUT_FILENO, otherwise);
}

bool output_is_file(void) {
    return uv_guess_handle(STDOUT_FILENO) == UV_FILE;
}

static void write_styled(const char *bytes, size_t length, Style style) {
    Look look = style_looks[style];
    int colour = palette == COLOURS_256 ? look.of_256 : look.of_8;
    if (colour != NONE)
        printf(palette == COLOURS_256 ? "\033[38;5;%dm" : "\033[3%dm", colour);
    fputs(look.bold ? "\033[1m" : "", stdout);
    fwrite(bytes, 1, length, stdout);
    fputs(look.bold || colour != NONE ? "\033[m" : "", stdout);
}

/* The bytes from `start` to `end`, as a row of the output. */
static void write_row(const Line *line, size_t start, size_t end) {
    const char *text = text_string(&line->text);
    if (!palette)
        fwrite(text + start, 1, end - start, stdout);
    for (int i = 0; palette && i < line->spans.count; i++) {
        size_t stop = MIN(line->spans.items[i].end, end);
        if (stop <= start)
            continue;
        write_styled(text + start, stop - start, line->spans.items[i].style);
        start = stop;
    }
    putchar('\n');
}

/* The bytes of `text` for one row: up to the end of a fact or a clause if one is near, or else of
 * a word. A word is never cut, since it may be a path that is to be copied. */
static size_t row_length(const char *text, int columns) {
    static const char *const joints[] = {" · ", "; ", ", "};
    size_t length = wrapped_length(text, columns);
    if (!text[length])
        return length;
    length = MAX(length, strspn(text, " ") + 1);
    if (text[length - 1] != ' ')
        return length + strcspn(text + length, " ");
    for (int i = 0; i < COUNT_OF(joints); i++)
        for (size_t at = length; at > length * 2 / 3 && at >= strlen(joints[i]); at--)
            if (text_starts(text + at - strlen(joints[i]), joints[i]))
                return at;
    return length;
}

/* Of the spaces, branches and bullets that the text starts with. */
static int margin_columns(const char *text) {
    size_t length = 0;
    while (text[length] && !isalnum((unsigned char)text[length]))
        length++;
    Line margin = {0};
    line_append(&margin, STYLE_PLAIN, text, length);
    int columns = margin.width;
    line_free(&margin);
    return columns;
}

/* Later rows are indented, so that the report keeps its shape. */
static void write_wrapped(const Line *line) {
    enum { HANGING = 2 };
    const char *text = text_string(&line->text);
    int margin = margin_columns(text);
    int hanging = MIN(margin + HANGING, terminal_columns / 2);
    int indent = 0;
    for (size_t start = 0; start < line->text.length; indent = hanging) {
        int word = (int)MIN(strcspn(text + start, " "), (size_t)terminal_columns);
        indent = MIN(indent, terminal_columns - word); /* a long one takes room from the margin */
        size_t next = start + row_length(text + start, terminal_columns - indent);
        size_t end = next;
        while (end > start && text[end - 1] == ' ')
            end--;
        printf("%*s", indent, "");
        write_row(line, start, end);
        start = next + strspn(text + next, " ");
    }
}

bool output_line(Line *line) {
    line_trim(line);
    bool is_long = terminal_columns && line->width > terminal_columns;
    if (is_long && !strstr(line->text.data, "tenscope ")) /* a command is copied as one line */
        write_wrapped(line);
    else
        write_row(line, 0, line->text.length);
    line_clear(line);
    return !ferror(stdout);
}

void output_text(Style style, const char *text) {
    Line line = {0};
    line_add(&line, style, text);
    output_line(&line);
    line_free(&line);
}

void output_rows(Outline *outline) {
    Line line = {0};
    if (outline->ops->head)
        outline->ops->head(outline, &line);
    bool ok = !line.width || output_line(&line);
    for (int row = 0; ok && row < outline->rows.count; row++) {
        outline->ops->line(outline, outline->rows.items[row], &line);
        ok = output_line(&line);
    }
    line_free(&line);
}

void output_foot(Outline *outline) {
    Line line = {0};
    if (outline->ops->foot)
        outline->ops->foot(outline, &line);
    if (line.width)
        output_line(&line);
    line_free(&line);
}

void output_outline(Outline *outline) {
    output_rows(outline);
    output_foot(outline);
}

void output_and_free(Outline *outline) {
    output_outline(outline);
    outline_free(outline);
}

void output_message(const char *text) {
    Line line = {0};
    line_add(&line, STYLE_PLAIN, text);
    fflush(stdout);
    fprintf(stderr, "tenscope: %s\n", text_string(&line.text));
    line_free(&line);
}

bool output_has_no_reader(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    return ferror(stdout) && poll(&output, 1, 0) == 1 && output.revents & (POLLERR | POLLHUP);
}

bool output_finish(Error *error) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    int cause = errno;
    return output_has_no_reader() ||
           fail(error, "cannot write the output: %s", uv_strerror(-cause));
}
