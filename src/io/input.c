#include "io/input.h"

#include "base/progress.h"
#include "io/json.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

enum { BUFFER_BYTES = 64 << 10, WAIT_MS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Text so_far;
static size_t blanks; /* at its start */
static bool ended;

static bool could_be_json(void) {
    const char *text = text_string(&so_far);
    blanks += strspn(text + blanks, "\xef\xbb\xbf \t\r\n");
    return blanks == so_far.length || text[blanks] == '{';
}

/* Waits in short turns, so that it can be cancelled. */
static bool read_more(Error *error) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, WAIT_MS) <= 0)
        return true;
    char buffer[BUFFER_BYTES];
    ssize_t got = read(STDIN_FILENO, buffer, sizeof buffer);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN || fail_system(error, INPUT_NAME, errno);
    text_append(&so_far, buffer, got);
    ended = !got || !could_be_json();
    return json_check_size((int64_t)so_far.length, error) || fail_in(error, INPUT_NAME);
}

Bytes *input_bytes(Arena *arena, Error *error) {
    if (isatty(STDIN_FILENO))
        return fail_null(error, INPUT_NAME ": it is a terminal; pipe a model document into it, "
                                           "as from tenscope dump");
    pthread_mutex_lock(&lock);
    bool ok = true;
    while (ok && !ended)
        ok = progress_check(error) && read_more(error);
    pthread_mutex_unlock(&lock);
    return ok ? bytes_in_memory(arena, INPUT_NAME, text_string(&so_far), (int64_t)so_far.length)
              : NULL;
}
