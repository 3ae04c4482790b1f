#include "live/processes.h"

#include "base/number.h"

#include <dirent.h>
#include <uv.h>

enum { LIST_MS = 1500, SECOND_LOOK_MS = 250 };

typedef VEC(const char *) Addresses;

static bool list_addresses(Arena *arena, Addresses *addresses, Error *error) {
    Text folder = {0};
    bool ok = link_folder(&folder, error);
    DIR *listing = ok ? opendir(folder.data) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_ends(entry->d_name, ".sock"))
            continue;
        if (addresses->count == LIMIT_RANKS) {
            ok = fail(error, "%s: the sockets past the limit of %s are left out", folder.data,
                      number_grouped(LIMIT_RANKS).text);
            break;
        }
        char *stem = arena_substring(arena, entry->d_name, strlen(entry->d_name) - strlen(".sock"));
        bool is_pid = text_to_int(stem, &(int64_t){0});
        vec_push(addresses,
                 is_pid ? stem : arena_printf(arena, "%s/%s", folder.data, entry->d_name));
    }
    if (listing)
        closedir(listing);
    text_free(&folder);
    return ok;
}

static void ask_for_models(Link *link, LiveOffer *offer, Arena *arena) {
    Frame reply;
    if (!link_send(link, frame_request("models"), &offer->trouble) ||
        !link_receive(link, arena, &reply, &offer->trouble))
        return;
    offer->models_unknown = json_get(reply.json, "unknown") != NULL;
    const cJSON *model;
    cJSON_ArrayForEach(model, json_get(reply.json, "models")) {
        const char *name = json_string(model, "name");
        if (!name || offer->model_count == LIVE_MODELS_LISTED)
            break;
        LiveModelInfo *info = &offer->models[offer->model_count++];
        snprintf(info->name, sizeof info->name, "%s", name);
        info->params = MAX(json_int(model, "params", 0), 0);
    }
}

static int by_job(const void *left, const void *right) {
    const LiveProcess *a = &((const LiveOffer *)left)->process;
    const LiveProcess *b = &((const LiveOffer *)right)->process;
    int order = strcmp(a->job, b->job);
    if (!order)
        order = COMPARE(a->rank, b->rank);
    return order ? order : text_compare_naturally(a->address, b->address);
}

static bool list(LiveOffers *offers, bool with_models, const Link *like, Error *error) {
    Arena arena = {0};
    Addresses addresses = {0};
    bool listed = list_addresses(&arena, &addresses, error);
    bool ok = true;
    for (int i = 0; ok && i < addresses.count; i++) {
        Link link = {.socket = NONE, .progress = like->progress, .abandoned = like->abandoned};
        LiveOffer offer = {0};
        Error why;
        bool open = link_open(&link, addresses.items[i], LIST_MS, &why);
        offer.process = link.process;
        if (!open)
            offer.trouble = why;
        else if (with_models)
            ask_for_models(&link, &offer, &arena);
        if (link.process.status.phase != LIVE_EXITED)
            vec_push(offers, offer);
        link_close(&link);
        ok = progress_step(like->progress, 0, error);
    }
    if (offers->count)
        qsort(offers->items, offers->count, sizeof *offers->items, by_job);
    vec_free(&addresses);
    arena_free(&arena);
    return listed && ok;
}

bool live_list(LiveOffers *offers, Progress *progress, Error *error) {
    return list(offers, true, &(Link){.progress = progress}, error);
}

bool live_starts_job(const LiveOffers *offers, int index) {
    const char *job = offers->items[index].process.job;
    return !index || !*job || !text_equal(job, offers->items[index - 1].process.job);
}

static int end_of_job(const LiveOffers *offers, int start) {
    int end = start + 1;
    while (end < offers->count && !live_starts_job(offers, end))
        end++;
    return end;
}

LiveRanks live_ranks_of(const LiveOffers *offers, int index) {
    LiveRanks ranks = {0};
    for (int end = end_of_job(offers, index); index < end; index++)
        vec_push(&ranks, offers->items[index].process);
    return ranks;
}

/* All are asked before any is heard, so that they tell of the same steps. True if one is idle. */
static bool ask_for_timing(const Links *links, LiveOffer *ranks) {
    Error ignored;
    for (int i = 0; i < links->count; i++)
        if (links->items[i].socket != NONE)
            link_send(&links->items[i], live_timing_request(), &ignored);
    bool any_idle = false;
    for (int i = 0; i < links->count; i++) {
        Arena arena = {0};
        Frame reply;
        Link *link = &links->items[i];
        if (link->socket != NONE && link_receive(link, &arena, &reply, &ignored)) {
            live_status_read(&ranks[i].process.status, json_get(reply.json, "status"));
            live_timing_read(&ranks[i].process.timing, json_get(reply.json, "timing"));
            any_idle |= ranks[i].process.status.phase == LIVE_IDLE;
        }
        arena_free(&arena);
    }
    return any_idle;
}

static void time_job(LiveOffer *ranks, int count) {
    Links links = {0};
    for (int i = 0; i < count; i++) {
        Link link = {.socket = NONE};
        link_open(&link, ranks[i].process.address, LIST_MS, &(Error){0});
        vec_push(&links, link);
    }
    if (ask_for_timing(&links, ranks)) {
        uv_sleep(SECOND_LOOK_MS); /* which shows whether it stands still */
        ask_for_timing(&links, ranks);
    }
    links_free(&links);
}

void live_time_ranks(LiveOffers *offers) {
    for (int start = 0; start < offers->count; start = end_of_job(offers, start))
        if (offers->items[start].process.world > 1)
            time_job(&offers->items[start], end_of_job(offers, start) - start);
}

static bool connect_only_job(Link *link, Error *error) {
    LiveOffers offers = {0};
    Text names = {0};
    int jobs = 0;
    bool ok = list(&offers, false, link, error);
    for (int i = 0; i < offers.count; i++)
        if (live_starts_job(&offers, i)) {
            text_addf(&names, "%s%s", jobs ? ", " : "", offers.items[i].process.address);
            jobs++;
        }
    if (ok && !offers.count)
        ok = fail(error, LIVE_NONE_ON_OFFER);
    else if (ok && jobs > 1)
        ok = fail(error, "%d processes are being watched; name one of %s", jobs, names.data);
    else if (ok)
        ok = link_open(link, offers.items[0].process.address, LINK_HELLO_MS, error);
    text_free(&names);
    vec_free(&offers);
    return ok;
}

/* Leaves the error as it is if there is no such rank. */
static bool connect_child_of(Link *link, int64_t launcher, Error *error) {
    LiveOffers offers = {0};
    list(&offers, false, link, &(Error){0});
    bool ok = false;
    for (int i = 0; i < offers.count; i++) {
        const LiveProcess *process = &offers.items[i].process;
        if (process->parent == launcher && *process->job) {
            ok = link_open(link, process->address, LINK_HELLO_MS, error);
            break;
        }
    }
    vec_free(&offers);
    return ok;
}

/* A pid that does not listen may be that of a job's launcher. */
static bool connect_place(Link *link, const char *place, Error *error) {
    if (!*place)
        return connect_only_job(link, error);
    if (link_open(link, place, LINK_HELLO_MS, error))
        return true;
    int64_t pid;
    if (link->process.status.phase != LIVE_EXITED || !text_to_int(place, &pid))
        return false;
    return connect_child_of(link, pid, error);
}

bool live_connect(Link *link, const char *address, Error *error) {
    char *place = mem_string(address);
    char *mark = strrchr(place, '#');
    int64_t number;
    if (mark && text_to_int(mark + 1, &number)) {
        link->process.model = (int)CLAMP(number, NONE, INT32_MAX);
        *mark = '\0';
    }
    bool ok = connect_place(link, place, error);
    free(place);
    return ok;
}

/* The one process that runs what the last one ran: its restart. */
static bool connect_successor(Link *link, const LiveProcess *previous) {
    LiveOffers offers = {0};
    Error ignored;
    const LiveProcess *found = NULL;
    int matches = 0;
    list(&offers, false, link, &ignored);
    for (int i = 0; i < offers.count; i++) {
        const LiveProcess *process = &offers.items[i].process;
        if (text_equal(process->command, previous->command) && process->rank == previous->rank) {
            found = process;
            matches++;
        }
    }
    bool ok = matches == 1 && link_open(link, found->address, LINK_HELLO_MS, &ignored);
    vec_free(&offers);
    return ok;
}

bool live_reconnect(Link *link, const LiveProcess *previous, Error *error) {
    if (link_open(link, previous->address, LINK_HELLO_MS, error))
        return true;
    bool is_pid = text_to_int(previous->address, &(int64_t){0});
    return is_pid && link->process.status.phase == LIVE_EXITED && connect_successor(link, previous);
}

static bool has_rank(const Links *links, int rank) {
    for (int i = 0; i < links->count; i++)
        if (links->items[i].process.rank == rank)
            return true;
    return false;
}

bool live_are_of_one_job(const LiveProcess *a, const LiveProcess *b) {
    return *a->job && text_equal(a->job, b->job) && text_equal(a->command, b->command);
}

void live_connect_peers(Links *links) {
    const Link own = links->items[0];
    Arena arena = {0};
    Addresses addresses = {0};
    Error ignored;
    if (*own.process.job)
        list_addresses(&arena, &addresses, &ignored);
    for (int i = 0; i < addresses.count && links->count < own.process.world; i++) {
        if (text_equal(addresses.items[i], own.process.address))
            continue;
        Link peer = {.socket = NONE,
                     .process.model = own.process.model,
                     .progress = own.progress,
                     .abandoned = own.abandoned};
        bool open = link_open(&peer, addresses.items[i], LIST_MS, &ignored);
        if (open && live_are_of_one_job(&peer.process, &own.process) &&
            !has_rank(links, peer.process.rank))
            vec_push(links, peer);
        else
            link_close(&peer);
    }
    vec_free(&addresses);
    arena_free(&arena);
}

void links_free(Links *links) {
    for (int i = 0; i < links->count; i++)
        link_close(&links->items[i]);
    vec_free(links);
}
