#include "live/remote.h"

enum { RETRY_MS = 2000 };

static void remote_free(void *object) {
    Remote *remote = object;
    links_free(&remote->links);
    uv_mutex_destroy(&remote->lock);
}

Remote *remote_new(Arena *arena) {
    Remote *remote = arena_new(arena, Remote);
    uv_mutex_init(&remote->lock);
    vec_push(&remote->links, {.socket = NONE, .abandoned = &remote->abandoned});
    arena_defer(arena, remote_free, remote);
    return remote;
}

/* The process drops a connection's copies when it closes. The first link opens when it is used. */
static void renew_links(Remote *remote) {
    remote->refreshed = remote->refreshes;
    for (int i = 0; i < remote->links.count; i++) {
        link_close(&remote->links.items[i]);
        if (i)
            link_reopen(&remote->links.items[i], &(Error){0});
    }
}

static bool ask_locked(Remote *remote, const cJSON *request, Arena *arena, Replies *replies,
                       Error *error) {
    Link *links = remote->links.items;
    if (links[0].socket == NONE && link_now_ms() < remote->failed_ms + RETRY_MS)
        return fail(error, "%s", remote->failure.text);
    bool ok = links[0].socket != NONE || link_reopen(&links[0], error);
    Error ignored;
    for (int i = 0; ok && i < replies->count; i++)
        if (!link_send(&links[i], cJSON_Duplicate(request, true), i ? &ignored : error)) {
            link_close(&links[i]);
            ok = i > 0;
        }
    for (int i = 0, asked = ok ? replies->count : 0; i < asked; i++)
        if (!link_receive(&links[i], arena, &replies->frames[i], i ? &ignored : error)) {
            replies->frames[i] = (Frame){0};
            ok &= i > 0;
        }
    if (links[0].socket == NONE) {
        remote->failure = *error;
        remote->failed_ms = link_now_ms();
    }
    return ok;
}

bool remote_ask(Remote *remote, cJSON *request, bool all, Arena *arena, Replies *replies,
                Error *error) {
    uv_mutex_lock(&remote->lock);
    if (remote->refreshed != remote->refreshes)
        renew_links(remote);
    replies->count = all ? remote->links.count : 1;
    replies->frames = arena_array(arena, Frame, replies->count);
    bool ok = ask_locked(remote, request, arena, replies, error);
    uv_mutex_unlock(&remote->lock);
    cJSON_Delete(request);
    return ok;
}
