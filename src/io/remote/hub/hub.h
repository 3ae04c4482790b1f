/* What the parts of the Hub's host share.
 *
 * The first question pins the revision to a commit, and all later requests name that commit. */
#pragma once

#include "io/remote/host.h"
#include "io/remote/http.h"
#include "io/remote/hub/address.h"
#include "io/remote/hub/settings.h"
#include "io/remote/hub/tree.h"

#include <uv.h>

/* Lets one thread ask the Hub what many want to know. All zeros is a free one. */
typedef struct {
    bool is_taken;
    int failures;
    Error failure; /* the latest */
} Turn;

typedef struct {
    Host host;
    Arena arena; /* of what follows, up to the lock; none of that changes */
    HubSettings settings;
    HubAddress address;
    const char *revision; /* "main" if the address has none */
    const char *top;      /* the repository, as paths begin */
    const char *page;     /* its URL */
    const char *api;      /* the URL of its description */
    const char *cached;   /* its folder in the download cache, or NULL */
    HttpCredentials credentials;

    uv_mutex_t lock; /* of the rest; never held during a request */
    uv_cond_t turn_ended;
    Turn listing;
    char commit[GIT_HASH_DIGITS + 1]; /* "" at first. Whoever has found a node may read it freely */
    HubTree tree;
} Hub;

/* Call these two with the lock held. Waiting fails if it is cancelled, or with the error of the
 * thread that it waited for, so that many do not sit out the same timeout one after another. */
bool hub_wait_for_turn(Hub *hub, Turn *turn, Error *error);
void hub_end_turn(Hub *hub, Turn *turn, const Error *failure);

/* A request with the token, and with the timeout of a question. */
HttpRequest hub_request(const Hub *hub, const char *url, const char *name);

/* The URL that a reply's `location` means, with the endpoint's password if it leads there. "" is
 * the reply's own. NULL if it is no URL, or leads from https to http. */
const char *hub_follow(const Hub *hub, Arena *arena, const HttpReply *reply, const char *location);

/* Says what the Hub's refusal means, and what to do. Returns false. */
bool hub_refuse(const Hub *hub, const HttpRequest *request, const HttpReply *reply, Error *error);

/* These ask what they must. `inside` is a path in the repository. The node is NULL if there is no
 * such thing. A folder that `hub_list` gives is listed. */
bool hub_find(Hub *hub, const char *inside, HubNode **node, Error *error);
bool hub_list(Hub *hub, const char *inside, HubNode **node, Error *error);

bool hub_fetch(Hub *hub, const char *path, const char *inside, HubNode *file, int64_t offset,
               int64_t size, void *out, Error *error);

/* The download cache. `local` is a local store, whose arena gets the results. */

/* The file with this node's content, or NULL. */
const char *hub_cached_copy(const Hub *hub, Store *local, const char *inside, const HubNode *file);

/* The folder of the revision's files, or NULL. Its name is the commit. */
const char *hub_cached_snapshot(const Hub *hub, Store *local);

/* Those of a host that has only the cache. They need `commit` to be set. */
extern const HostOps hub_offline_ops;

/* For both kinds of host. */

/* `path` from the top of the repository; NULL if it is not in it. */
const char *hub_inside(const Hub *hub, Arena *arena, const char *path);
const char *hub_pinned(Host *host, Arena *arena);
void hub_free(Host *host);
