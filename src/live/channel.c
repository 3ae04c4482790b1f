#include "live/channel.h"

#include "base/platform.h"

enum { RETRY_MS = 2000 };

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

static bool receive_reply(Link *link, Arena *arena, Frame *reply, Error *error) {
    if (link_receive(link, arena, reply, error))
        return true;
    *reply = (Frame){0};
    return false;
}

/* Only the first link has to answer. The reply of another that does not stays empty. */
static bool exchange(Link *links, const cJSON *request, Arena *arena, Replies *replies,
                     Error *error) {
    if (links[0].socket == NONE && !link_reopen(&links[0], error))
        return false;
    if (!send_copy(&links[0], request, error))
        return false;
    Error ignored;
    for (int i = 1; i < replies->count; i++)
        send_copy(&links[i], request, &ignored);
    bool ok = receive_reply(&links[0], arena, &replies->frames[0], error);
    for (int i = 1; i < replies->count; i++)
        receive_reply(&links[i], arena, &replies->frames[i], &ignored);
    return ok;
}

static bool ask_locked(Channel *channel, const cJSON *request, Arena *arena, Replies *replies,
                       Error *error) {
    Link *links = channel->links.items;
    if (links[0].socket == NONE && platform_now_ms() < channel->failed_ms + RETRY_MS)
        return fail(error, "%s", channel->failure.text);
    bool ok = exchange(links, request, arena, replies, error);
    if (links[0].socket == NONE) {
        channel->failure = *error;
        channel->failed_ms = platform_now_ms();
    }
    return ok;
}

bool channel_ask(Channel *channel, cJSON *request, bool all, Arena *arena, Replies *replies,
                 Error *error) {
    uv_mutex_lock(&channel->lock);
    if (channel->refreshed != channel->refreshes)
        renew_links(channel);
    replies->count = all ? channel->links.count : 1;
    replies->frames = arena_array(arena, Frame, replies->count);
    bool ok = ask_locked(channel, request, arena, replies, error);
    uv_mutex_unlock(&channel->lock);
    cJSON_Delete(request);
    return ok;
}
