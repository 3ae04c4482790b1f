/* The files of one commit, as far as the Hub has told of them. Not for two threads at a time. */
#pragma once

#include "base/map.h"
#include "io/json.h"

typedef struct HubNode HubNode;
struct HubNode {
    const char *name;
    int number; /* in its tree */
    bool is_folder;

    bool is_listed; /* all that is in this folder is known */
    HubNode *first, *next;

    int64_t size;
    const char *hash;     /* by which the download cache names its content; NULL if it is hidden */
    bool is_large;        /* it is served from a signed URL */
    struct HubLink *link; /* which fetch.c keeps here */
};

/* A node lasts as long as its tree. */
typedef struct {
    Arena arena;
    VEC(HubNode *) nodes; /* the top is first */
    Map by_name;          /* in the scope of their folder's number */
} HubTree;

void hub_tree_init(HubTree *tree);
void hub_tree_free(HubTree *tree);

/* The node at `path`, or else the last one on the way there. "" is the top. */
HubNode *hub_tree_find(const HubTree *tree, const char *path, bool *is_exact);

/* Adds one page of a listing. */
bool hub_tree_add_page(HubTree *tree, const cJSON *rows, Error *error);

/* Says that all pages of this folder are in, and of those inside it if `is_deep`. */
bool hub_tree_set_listed(HubTree *tree, const char *folder, bool is_deep, Error *error);

/* Adds the files that a repository's description names, if it has them all, with their sizes. */
bool hub_tree_add_siblings(HubTree *tree, const cJSON *siblings, Error *error);

/* True for so many hexadecimal digits. Takes NULL. */
bool hub_is_hash(const char *text, size_t digits);

enum { GIT_HASH_DIGITS = 40, SHA256_DIGITS = 64 };
