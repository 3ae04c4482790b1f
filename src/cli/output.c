#include "cli/output.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uv.h>

/* Decided once, in output_init. */
static enum { NO_COLOUR, COLOURS_8, COLOURS_256 } palette;
static void (*inherited_on_closed_pipe)(int);

void output_init(void) {
    inherited_on_closed_pipe = signal(SIGPIPE, SIG_IGN); /* a closed pipe ends a report quietly */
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

static void write_coloured(const Line *line) {
    size_t start = 0;
    for (int i = 0; i < line->spans.count; start = line->spans.items[i++].end) {
        Look look = style_looks[line->spans.items[i].style];
        int colour = palette == COLOURS_256 ? look.of_256 : look.of_8;
        if (colour != NONE)
            printf(palette == COLOURS_256 ? "\033[38;5;%dm" : "\033[3%dm", colour);
        fputs(look.bold ? "\033[1m" : "", stdout);
        fwrite(text_string(&line->text) + start, 1, line->spans.items[i].end - start, stdout);
        fputs(look.bold || colour != NONE ? "\033[m" : "", stdout);
    }
}

bool output_line(Line *line) {
    line_trim(line);
    if (palette)
        write_coloured(line);
    else
        fwrite(text_string(&line->text), 1, line->text.length, stdout);
    putchar('\n');
    line_clear(line);
    return !ferror(stdout);
}

void output_outline(Outline *outline) {
    Line line = {0};
    if (outline->ops->head)
        outline->ops->head(outline, &line);
    bool ok = !line.width || output_line(&line);
    for (int row = 0; ok && row < outline->rows.count; row++) {
        outline->ops->line(outline, outline->rows.items[row], &line);
        ok = output_line(&line);
    }
    if (outline->ops->foot)
        outline->ops->foot(outline, &line);
    if (line.width)
        output_line(&line);
    line_free(&line);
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
