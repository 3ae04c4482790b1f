#include "live/channel.h"

#include "base/platform.h"

enum { RETRY_MS = 2000, WAIT_SECONDS = 30 };
enum { MOST_MISSES = 2 }; /* after which the ranks are taken not to keep in step */

/* How far ahead a step is named when the ranks have missed each other: fast steps take more. */
static const int leads[] = {1, 2, 8, 32};

static void channel_free(void *object) {
    Channel *channel = object;
    links_free(&channel->links);
    uv_mutex_destroy(&channel->lock);
}

Channel *channel_new(Arena *arena) {
    Channel *channel = arena_new(arena, Channel);
    uv_mutex_init(&channel->lock);
    vec_push(&channel->links, {.socket = NONE, .abandoned = &channel->abandoned});
    arena_defer(arena, channel_free, channel);
    return channel;
}

/* The process drops a connection's copies when it closes. The first link opens when it is used. */
static void renew_links(Channel *channel) {
    channel->refreshed = channel->refreshes;
    channel->misses = 0;
    for (int i = 0; i < channel->links.count; i++) {
        link_close(&channel->links.items[i]);
        if (i)
            link_reopen(&channel->links.items[i], &(Error){0});
    }
}

static bool send_copy(Link *link, const cJSON *request, Error *error) {
    if (link_send(link, cJSON_Duplicate(request, true), error))
        return true;
    link_close(link);
    return false;
}

static bool has_failed_lately(const Channel *channel) {
    return channel->links.items[0].socket == NONE &&
           platform_now_ms() < channel->failed_ms + RETRY_MS;
}

/* Returns false. */
static bool note_failure(Channel *channel, const Error *error) {
    if (channel->links.items[0].socket == NONE) {
        channel->failure = *error;
        channel->failed_ms = platform_now_ms();
    }
    return false;
}

static bool send_question(Question *question, Arena *arena, Error *error) {
    Channel *channel = question->channel;
    Link *links = channel->links.items;
    int count = question->all ? channel->links.count : 1;
    question->replies = (Replies){arena_array(arena, Frame, count), count, NULL};
    if (has_failed_lately(channel))
        return fail(error, "%s", channel->failure.text);
    bool is_open = links[0].socket != NONE || link_reopen(&links[0], error);
    if (!is_open || !send_copy(&links[0], question->request, error))
        return note_failure(channel, error);
    for (int i = 1; i < count; i++)
        send_copy(&links[i], question->request, &(Error){0});
    return true;
}

/* Only the first link has to answer. The reply of another that does not stays empty. */
static bool receive_replies(Question *question, Arena *arena, Error *error) {
    Link *links = question->channel->links.items;
    Replies *replies = &question->replies;
    bool ok = link_receive(&links[0], arena, &replies->frames[0], error) ||
              note_failure(question->channel, error);
    for (int i = 1; i < replies->count; i++) {
        Error why;
        if (link_receive(&links[i], arena, &replies->frames[i], &why))
            continue;
        replies->frames[i] = (Frame){0};
        if (links[i].socket != NONE && !replies->refusal)
            replies->refusal = arena_printf(arena, "rank %d: %s", links[i].process.rank, why.text);
    }
    return ok;
}

/* Whatever was sent is also received, or the next question would get its reply. */
static bool exchange(Question *questions, int count, Arena *arena, Error *error) {
    int sent = 0;
    while (sent < count && send_question(&questions[sent], arena, error))
        sent++;
    bool ok = sent == count;
    for (int i = 0; i < sent; i++) {
        Error why;
        if (!receive_replies(&questions[i], arena, &why) && ok) {
            *error = why;
            ok = false;
        }
    }
    return ok;
}

/* The latest step of replies that were read between steps, but not all between the same two; else
 * NONE. A process that is ending no steps cannot be asked for one. */
static int64_t step_in_dispute(const Question *questions, int count) {
    int64_t least = INT64_MAX;
    int64_t most = NONE;
    for (const Question *question = questions; question < questions + count; question++) {
        for (int i = 0; i < question->replies.count; i++) {
            const cJSON *reply = question->replies.frames[i].json;
            if (reply && !cJSON_IsTrue(json_get(reply, "settled")))
                return NONE;
            if (reply) {
                least = MIN(least, json_int(reply, "step", 0));
                most = MAX(most, json_int(reply, "step", 0));
            }
        }
    }
    return least < most && most < INT32_MAX ? most : NONE;
}

static bool ask_at_one_step(Question *questions, int count, Arena *arena, Error *error) {
    Channel *first = questions[0].channel;
    for (int tries = 0; exchange(questions, count, arena, error); tries++) {
        int64_t step = step_in_dispute(questions, count);
        if (step == NONE) {
            first->misses = 0;
            return true;
        }
        if (tries == COUNT_OF(leads) || first->misses == MOST_MISSES) {
            first->misses = MIN(first->misses + 1, MOST_MISSES);
            return true;
        }
        for (int i = 0; i < count; i++) {
            cJSON_DeleteItemFromObjectCaseSensitive(questions[i].request, "at");
            json_add_int(questions[i].request, "at", step + leads[tries]);
            questions[i].repeated = true;
        }
    }
    return false;
}

bool channel_ask(Question *questions, int count, Arena *arena, Error *error) {
    bool backwards = (uintptr_t)questions[0].channel > (uintptr_t)questions[count - 1].channel;
    for (int i = 0; i < count; i++) { /* in the same order on every thread */
        Channel *channel = questions[backwards ? count - 1 - i : i].channel;
        uv_mutex_lock(&channel->lock);
        if (channel->refreshed != channel->refreshes)
            renew_links(channel);
    }
    bool ok = ask_at_one_step(questions, count, arena, error);
    for (int i = 0; i < count; i++) {
        uv_mutex_unlock(&questions[i].channel->lock);
        cJSON_Delete(questions[i].request);
    }
    return ok;
}

cJSON *channel_request(const char *op) {
    cJSON *request = frame_request(op);
    const char *setting = getenv("TENSCOPE_TIMEOUT");
    int64_t seconds;
    if (!setting || !text_to_int(setting, &seconds))
        seconds = WAIT_SECONDS;
    json_add_int(request, "timeout", seconds);
    return request;
}
