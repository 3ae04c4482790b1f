/* Reads a live tensor's windows and statistics, and puts those of its shards together. */
#include "base/number.h"
#include "live/channel.h"
#include "live/live.h"
#include "tensor/stats.h"

#include <math.h>

/* Of a tensor's reads. Past that its copies keep parting, as when one rank has no room for any. */
enum { MOST_REPEATS = 3 };

typedef struct {
    Reader reader;
    Channel *channel;
    const char *name;
    const DType *sent; /* the array's own type, unless the process decodes that */
    bool sharded;
    atomic_int repeats;
    /* Written under the channel's lock, and read without it. */
    _Atomic int64_t first_step, last_step;
    atomic_bool unsettled, partial;
    int refreshed; /* as the channel was, when the stamp started */
} LiveReader;

static LiveReader *reader_of(const Array *array) {
    return (LiveReader *)array->reader;
}

static void note_step(LiveReader *reader, const cJSON *reply) {
    int64_t step = MAX(json_int(reply, "step", 0), 0);
    int64_t first = CLAMP(json_int(reply, "first_step", step), 0, step);
    uv_mutex_lock(&reader->channel->lock);
    if (reader->refreshed != reader->channel->refreshed) {
        reader->refreshed = reader->channel->refreshed;
        reader->last_step = step;
        reader->first_step = step;
        reader->repeats = 0;
        reader->partial = false;
        reader->unsettled = false;
    }
    reader->first_step = reader->first_step == NONE ? first : MIN(reader->first_step, first);
    reader->last_step = MAX(reader->last_step, step);
    uv_mutex_unlock(&reader->channel->lock);
    if (!cJSON_IsTrue(json_get(reply, "settled")) && first == step)
        reader->unsettled = true;
}

static bool read_ints(const cJSON *list, int count, int64_t *numbers) {
    const cJSON *item = cJSON_IsArray(list) ? list->child : NULL;
    for (int i = 0; i < count; i++) {
        if (!item || !json_to_int(item, &numbers[i]) || numbers[i] < 0)
            return false;
        item = item->next;
    }
    return !item;
}

static bool check_unchanged(const Array *array, const cJSON *reply, Error *error) {
    int64_t shape[LIMIT_RANK];
    bool same = text_equal(json_string(reply, "dtype"), reader_of(array)->sent->name) &&
                read_ints(json_get(reply, "shape"), array->rank, shape) &&
                array_same_shape(array, &(Array){.shape = shape, .rank = array->rank});
    return same || fail(error, "its dtype or shape has changed since the model was opened");
}

/* Not cJSON_Compare, whose time doubles with each level of objects. */
static bool same_offsets(const cJSON *a, const cJSON *b) {
    if (!cJSON_IsArray(a) || !cJSON_IsArray(b))
        return false;
    a = a->child;
    b = b->child;
    while (a && b && a->valuedouble == b->valuedouble) {
        a = a->next;
        b = b->next;
    }
    return !a && !b;
}

/* False where a rank has not answered, or holds the same shard as an earlier one. */
static bool is_new_shard(const Replies *replies, int index) {
    const cJSON *offsets = json_get(replies->frames[index].json, "offsets");
    for (int i = 0; i < index; i++)
        if (same_offsets(offsets, json_get(replies->frames[i].json, "offsets")))
            return false;
    return !index || cJSON_IsArray(offsets);
}

static Question question_for(const char *op, const Array *array) {
    const LiveReader *reader = reader_of(array);
    cJSON *request = channel_request(op);
    json_add_text(request, "tensor", reader->name);
    return (Question){.channel = reader->channel, .request = request, .all = reader->sharded};
}

/* Returns false. */
static bool fail_in_values(Error *error) {
    return fail(error, "the process sent other values than were asked for");
}

/* The part that a flat shard has of a window is a run of it, in row-major order. */
static bool place_run(const Array *array, const Window *window, const Frame *reply, char *out,
                      int64_t *placed, Error *error) {
    const DType *dtype = reader_of(array)->sent;
    int64_t run[2];
    int64_t room = window_count(window, array->rank);
    bool fits = read_ints(json_get(reply->json, "run"), 2, run) && run[1] <= room - run[0];
    if (!fits || (int64_t)reply->data_size != dtype_bytes(dtype, run[1]))
        return fail_in_values(error);
    if (run[1])
        dtype->decode(reply->data, run[1], out + run[0] * repr_size(dtype->repr));
    *placed += run[1];
    return true;
}

/* Decodes one reply into its place, and counts its values. */
static bool place_part(const Array *array, const Window *window, const Frame *reply, void *out,
                       int64_t *placed, Error *error) {
    const DType *dtype = reader_of(array)->sent;
    int64_t corner[LIMIT_RANK], counts[LIMIT_RANK];
    Window part;
    if (!check_unchanged(array, reply->json, error))
        return false;
    if (json_get(reply->json, "run"))
        return place_run(array, window, reply, out, placed, error);
    bool fits = read_ints(json_get(reply->json, "corner"), array->rank, corner) &&
                read_ints(json_get(reply->json, "counts"), array->rank, counts);
    for (int axis = 0; fits && axis < array->rank; axis++) {
        fits = corner[axis] + counts[axis] <= window->axes[axis].count;
        part.axes[axis].count = counts[axis];
    }
    int64_t count = fits ? window_count(&part, array->rank) : 0;
    if (!fits || (int64_t)reply->data_size != dtype_bytes(dtype, count))
        return fail_in_values(error);
    if (!count)
        return true;
    size_t size = repr_size(dtype->repr);
    void *values = mem_resize(NULL, count, size);
    dtype->decode(reply->data, count, values);
    window_place(window, &part, corner, array->rank, size, values, out);
    free(values);
    *placed += count;
    return true;
}

static Question question_for_window(const Array *array, const Window *window) {
    Question question = question_for("window", array);
    cJSON *ranges = json_add(question.request, "ranges", cJSON_CreateArray());
    for (const Range *axis = window->axes; axis < window->axes + array->rank; axis++) {
        double range[] = {axis->start, axis->count, axis->count > 1 ? axis->step : 1};
        cJSON_AddItemToArray(ranges, cJSON_CreateDoubleArray(range, COUNT_OF(range)));
    }
    json_add_bool(question.request, "runs", true);
    if (reader_of(array)->repeats > MOST_REPEATS || reader_of(array)->channel->wants_no_copies)
        json_add_bool(question.request, "copy", false);
    return question;
}

static bool place_parts(const Array *array, const Window *window, const Replies *replies, void *out,
                        Error *error) {
    int64_t placed = 0;
    int64_t count = window_count(window, array->rank);
    memset(out, 0, count * repr_size(array->dtype->repr));
    for (int i = 0; i < replies->count; i++) {
        int64_t before = placed;
        const Frame *reply = &replies->frames[i];
        if (is_new_shard(replies, i) && !place_part(array, window, reply, out, &placed, error))
            return false;
        if (placed > before)
            note_step(reader_of(array), reply->json);
    }
    if (placed != count && replies->refusal)
        return fail(error, "%s", replies->refusal);
    return placed == count || fail(error, "part of it is on a rank that cannot be reached");
}

bool channel_read(const Array *const *arrays, int count, const Window *window, void *const *outs,
                  Error *error) {
    Question questions[MOST_QUESTIONS];
    for (int i = 0; i < count; i++)
        questions[i] = question_for_window(arrays[i], window);
    Arena arena = {0};
    bool ok = channel_ask(questions, count, &arena, error);
    for (int i = 0; ok && i < count; i++) {
        if (questions[i].repeated)
            reader_of(arrays[i])->repeats++;
        ok = place_parts(arrays[i], window, &questions[i].replies, outs[i], error);
    }
    arena_free(&arena);
    return ok;
}

/* Halves the window until each piece fits a frame. */
static bool read_ascending(const Array *array, Window window, char *out, Error *error) {
    int64_t count = window_count(&window, array->rank);
    if (dtype_bytes(reader_of(array)->sent, count) <= LIMIT_FRAME_DATA)
        return channel_read(&array, 1, &window, (void *[]){out}, error);
    Range *axis = window.axes;
    while (axis->count == 1)
        axis++;
    Range whole = *axis;
    axis->count /= 2;
    if (!read_ascending(array, window, out, error))
        return false;
    out += window_count(&window, array->rank) * repr_size(array->dtype->repr);
    *axis = (Range){whole.start + axis->count * whole.step, whole.count - axis->count, whole.step};
    return read_ascending(array, window, out, error);
}

/* Reverses each run of `count` items of `size` bytes. */
static void reverse_runs(char *values, size_t total, int64_t count, size_t size) {
    bytes_swap(values, total, count * size);
    bytes_swap(values, total, size);
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    Window ascending = *window;
    for (Range *axis = ascending.axes; axis < ascending.axes + array->rank; axis++)
        if (axis->step < 0)
            *axis = (Range){axis->start + (axis->count - 1) * axis->step, axis->count, -axis->step};
    if (!read_ascending(array, ascending, out, error))
        return false;
    size_t total = window_count(window, array->rank) * repr_size(array->dtype->repr);
    size_t size = total;
    for (const Range *axis = window->axes; axis < window->axes + array->rank; axis++) {
        size /= axis->count;
        if (axis->step < 0)
            reverse_runs(out, total, axis->count, size);
    }
    return true;
}

static double real_or_nan(const cJSON *object, const char *key) {
    double number;
    return json_to_real(json_get(object, key), &number) ? number : NAN;
}

static bool merge_reply(const Array *array, const cJSON *reply, Stats *stats, Error *error) {
    const cJSON *json = json_get(reply, "stats");
    Stats more = {.count = json_int(json, "count", NONE),
                  .nan = json_int(json, "nan", NONE),
                  .inf = json_int(json, "inf", NONE),
                  .zeros = json_int(json, "zeros", NONE),
                  .min = real_or_nan(json, "min"),
                  .max = real_or_nan(json, "max"),
                  .mean = real_or_nan(json, "mean"),
                  .std = real_or_nan(json, "std"),
                  .l2 = real_or_nan(json, "l2"),
                  .skew = real_or_nan(json, "skew"),
                  .kurtosis = real_or_nan(json, "kurtosis"),
                  .min_at = json_int(json, "min_at", NONE),
                  .max_at = json_int(json, "max_at", NONE),
                  .nan_at = json_int(json, "nan_at", NONE),
                  .inf_at = json_int(json, "inf_at", NONE)};
    if (!check_unchanged(array, reply, error))
        return false;
    bool sound = more.nan >= 0 && more.inf >= 0 && more.zeros >= 0 &&
                 more.zeros <= stats_finite(&more) && more.count <= array->count - stats->count;
    const int64_t positions[] = {more.min_at, more.max_at, more.nan_at, more.inf_at};
    for (int i = 0; i < COUNT_OF(positions); i++)
        if (positions[i] < NONE || positions[i] >= array->count)
            sound = false;
    if (!sound)
        return fail(error, "the process sent statistics that cannot be right");
    stats_merge(stats, &more);
    return true;
}

static bool read_stats(const Array *array, Stats *stats, Error *error) {
    LiveReader *reader = reader_of(array);
    Arena arena = {0};
    Question question = question_for("stats", array);
    bool ok = channel_ask(&question, 1, &arena, error);
    const Replies replies = question.replies;
    *stats = stats_none();
    for (int i = 0; ok && i < replies.count; i++) {
        if (!is_new_shard(&replies, i))
            continue;
        ok = merge_reply(array, replies.frames[i].json, stats, error);
        if (ok)
            note_step(reader, replies.frames[i].json);
    }
    if (ok && stats->count < array->count && replies.refusal)
        ok = fail(error, "%s", replies.refusal);
    arena_free(&arena);
    if (ok && stats->count < array->count)
        reader->partial = true;
    return ok;
}

static const ReaderOps live_ops = {.window = read_window, .stats = read_stats};

const Channel *channel_of(const Array *array) {
    return array->reader && array->reader->ops == &live_ops ? reader_of(array)->channel : NULL;
}

/* A type whose values the reader computes, as that of a packed weight in a file is. */
static const DType *packed_dtype(const char *name, const DType *decoded, Arena *arena) {
    DType *dtype = arena_new(arena, DType);
    *dtype = (DType){.name = arena_string(arena, name),
                     .block_elements = 1,
                     .repr = decoded->repr,
                     .numpy = decoded->numpy};
    return dtype;
}

void channel_attach(Channel *channel, Arena *arena, Tensor *tensor, bool sharded,
                    const char *packed) {
    const DType *dtype = tensor_form(tensor)->dtype;
    if (!dtype || !dtype->decode || dtype->block_elements != 1) {
        tensor_edit(tensor)->array.absence = "values of its dtype cannot be sent";
        return;
    }
    LiveReader *reader = arena_new(arena, LiveReader);
    *reader = (LiveReader){.reader = {&live_ops},
                           .channel = channel,
                           .name = tensor_path(tensor),
                           .sent = dtype,
                           .sharded = sharded,
                           .first_step = NONE,
                           .last_step = NONE};
    tensor_edit(tensor)->array.reader = &reader->reader;
    if (packed)
        tensor_edit(tensor)->array.dtype = packed_dtype(packed, dtype, arena);
}

LiveStamp live_stamp(const Tensor *tensor) {
    const Array *array = tensor_form(tensor); /* a live tensor has traits of its own */
    if (!channel_of(array))
        return LIVE_STAMP_NONE;
    const LiveReader *reader = reader_of(array);
    int64_t last = reader->last_step;
    return (LiveStamp){last == NONE ? NONE : reader->first_step, last, reader->unsettled,
                       reader->partial};
}

void live_stamp_merge(LiveStamp *into, LiveStamp more) {
    if (more.first != NONE)
        into->first = into->first == NONE ? more.first : MIN(into->first, more.first);
    into->last = MAX(into->last, more.last);
    into->unsettled |= more.unsettled;
    into->partial |= more.partial;
}

LiveStamp live_model_stamp(const Model *model) {
    LiveStamp stamp = LIVE_STAMP_NONE;
    for (int i = 0; model_is_live(model) && i < model_tensor_count(model); i++)
        live_stamp_merge(&stamp, live_stamp(model_tensor(model, i)));
    return stamp;
}

void live_stamp_describe(Text *text, LiveStamp stamp) {
    if (stamp.first == NONE)
        return;
    text_addf(text, "step%s %s", stamp.first == stamp.last ? "" : "s",
              number_grouped(stamp.first).text);
    if (stamp.first != stamp.last)
        text_addf(text, " to %s", number_grouped(stamp.last).text);
    if (stamp.unsettled)
        text_add(text, ", while no step was ending");
    if (stamp.partial)
        text_add(text, ", without the shards that cannot be reached");
}
