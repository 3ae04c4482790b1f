#include "formats/protobuf/scout.h"

#include <uv.h>

enum { SNIPPET_BYTES = 1024, BATCH_SNIPPETS = 64, BATCHES = 4 };

typedef struct {
    int64_t offset;
    size_t size;
    char data[SNIPPET_BYTES];
} Snippet;

typedef struct {
    int count;
    Snippet snippets[BATCH_SNIPPETS];
} Batch;

/* The source, as one of the two threads sees it. */
typedef struct {
    Bytes bytes;
    Scout *scout;
} Side;

/* The batches are a ring. Those from `used` up to `filled` are the reader's, the rest the scout's.
 */
struct Scout {
    Bytes *source;
    Cursor through; /* the scout's way to the source, which makes few reads of its many */
    Progress *progress;
    uv_thread_t thread;

    Side scouting;
    Wire *own_wire;
    Span rest;
    uint32_t tag;

    Side reading;
    Wire *readers_wire;
    Batch *current; /* or NULL */
    int next_snippet;

    uv_mutex_t lock; /* for the next three */
    int64_t filled;
    int64_t used;
    bool is_over;
    uv_cond_t changed;
    Batch batches[BATCHES];
};

/* Gives the reader a batch, and waits for room for the next. False if the reader has left. */
static bool hand_over(Scout *scout, bool is_last) {
    uv_mutex_lock(&scout->lock);
    if (!scout->is_over)
        scout->filled++;
    if (is_last)
        scout->is_over = true;
    uv_cond_signal(&scout->changed);
    while (!scout->is_over && scout->filled - scout->used == BATCHES)
        uv_cond_wait(&scout->changed, &scout->lock);
    bool goes_on = !scout->is_over;
    uv_mutex_unlock(&scout->lock);
    return goes_on;
}

static bool read_and_keep(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Scout *scout = ((Side *)bytes)->scout;
    scout->through.at = offset;
    if (!cursor_read(&scout->through, out, size, error))
        return false;
    Batch *batch = &scout->batches[scout->filled % BATCHES];
    Snippet *snippet = &batch->snippets[batch->count++];
    snippet->offset = offset;
    snippet->size = MIN(size, SNIPPET_BYTES);
    memcpy(snippet->data, out, snippet->size);
    if (batch->count < BATCH_SNIPPETS)
        return true;
    if (!hand_over(scout, false))
        return fail(error, "the reader has left");
    scout->batches[scout->filled % BATCHES].count = 0;
    return true;
}

static void go_ahead(void *data) {
    Scout *scout = data;
    progress_adopt(scout->progress);
    Wire *wire = scout->own_wire;
    for (Field field; !wire->unreadable && wire_next(wire, &scout->rest, &field);)
        for (Field inner; field.tag == scout->tag && wire_next(wire, &field.span, &inner);)
            continue;
    hand_over(scout, true);
}

/* Gives back the current batch, and waits for the next. False if there is none. */
static bool take_batch(Scout *scout) {
    uv_mutex_lock(&scout->lock);
    if (scout->current)
        scout->used++;
    uv_cond_signal(&scout->changed);
    while (!scout->is_over && scout->used == scout->filled)
        uv_cond_wait(&scout->changed, &scout->lock);
    bool has_batch = scout->used < scout->filled;
    uv_mutex_unlock(&scout->lock);
    scout->current = has_batch ? &scout->batches[scout->used % BATCHES] : NULL;
    scout->next_snippet = 0;
    return has_batch;
}

/* The first snippet that starts at `offset` or later, or NULL. */
static const Snippet *snippet_from(Scout *scout, int64_t offset) {
    do {
        const Batch *batch = scout->current;
        for (; batch && scout->next_snippet < batch->count; scout->next_snippet++)
            if (batch->snippets[scout->next_snippet].offset >= offset)
                return &batch->snippets[scout->next_snippet];
    } while (take_batch(scout));
    return NULL;
}

static bool read_kept(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    Scout *scout = ((Side *)bytes)->scout;
    const Snippet *snippet = snippet_from(scout, offset);
    if (!snippet || snippet->offset != offset || snippet->size < size)
        return bytes_read(scout->source, offset, out, size, error);
    memcpy(out, snippet->data, size);
    return true;
}

static void free_scout(Scout *scout) {
    uv_cond_destroy(&scout->changed);
    uv_mutex_destroy(&scout->lock);
    wire_free(scout->own_wire);
    cursor_free(&scout->through);
    free(scout);
}

Scout *scout_start(Wire *wire, Span rest, uint32_t tag, Progress *progress) {
    Bytes *source = wire->cursor.bytes;
    if (source->is_remote)
        return NULL;
    Scout *scout = mem_new(Scout);
    scout->source = source;
    scout->through.bytes = source;
    scout->progress = progress;
    scout->rest = rest;
    scout->tag = tag;
    scout->scouting =
        (Side){{.name = source->name, .size = source->size, .read = read_and_keep}, scout};
    scout->reading = (Side){{.name = source->name, .size = source->size, .read = read_kept}, scout};
    scout->readers_wire = wire;
    scout->own_wire = wire_new(&scout->scouting.bytes);
    scout->own_wire->cursor.is_frugal = true;
    uv_mutex_init(&scout->lock);
    uv_cond_init(&scout->changed);
    if (uv_thread_create(&scout->thread, go_ahead, scout) != 0) {
        free_scout(scout);
        return NULL;
    }
    wire->cursor.bytes = &scout->reading.bytes;
    wire->cursor.is_frugal = true;
    cursor_free(&wire->cursor); /* so that it reads just as the scout does */
    return scout;
}

void scout_stop(Scout *scout) {
    if (!scout)
        return;
    uv_mutex_lock(&scout->lock);
    scout->is_over = true;
    uv_cond_signal(&scout->changed);
    uv_mutex_unlock(&scout->lock);
    uv_thread_join(&scout->thread);
    scout->readers_wire->cursor.bytes = scout->source;
    scout->readers_wire->cursor.is_frugal = false;
    free_scout(scout);
}
