/* What can be opened on this machine, in groups, as far as it has been found and read. */
#pragma once

#include "lines/outline.h"
#include "report/catalogue/glance.h"

typedef enum {
    SHELF_FOLDER,
    SHELF_HUB_CACHE,
    SHELF_OLLAMA,
    SHELF_PROCESSES,
    SHELF_SAMPLE, /* shown only if the others are empty */
    SHELF_COUNT
} ShelfKind;

typedef struct {
    const char *source, *name;
    ShelfKind shelf;
    Glance *glance; /* NULL until it is being read */
} Listed;

typedef struct {
    int count;
    bool is_complete;    /* nothing more will be found */
    bool is_unfolded;    /* all of it shows, however long it is */
    const char *trouble; /* why there may be more, or NULL */
} Shelf;

/* All zeros is an empty one. */
typedef struct {
    VEC(Listed) items; /* only ever added to */
    Shelf shelves[SHELF_COUNT];
    Arena arena;
} Catalogue;

/* The strings are copied. Returns the new item. */
int catalogue_add(Catalogue *catalogue, ShelfKind shelf, const char *source, const char *name);

/* A row for each model of each job. */
void catalogue_add_processes(Catalogue *catalogue, const LiveOffers *offers);

/* Gives the item an empty glance, for its reader to fill in. */
Glance *catalogue_start_glance(Catalogue *catalogue, int item);

bool catalogue_is_complete(const Catalogue *catalogue);
bool catalogue_is_empty(const Catalogue *catalogue); /* complete, with at most the sample */
void catalogue_free(Catalogue *catalogue);

/* True for text that can only be meant as a local path, as "/data" or "../run" is. */
bool catalogue_is_path(const char *typed);

/* The kinds of node. The cursor rests on those from ROW_ITEM on. */
typedef enum {
    ROW_BLANK,
    ROW_HEADING, /* `ref` is a shelf */
    ROW_TROUBLE, /* likewise */
    ROW_ITEM,    /* `ref` is an item */
    ROW_MORE,    /* `ref` is a shelf, and `aux` how many of it are not shown */
    ROW_TYPED,   /* opens what was typed as a source */
} CatalogueRow;

/* The items that match `typed`, which is copied. The catalogue must outlive it, and so must
 * `*marked`: the source to mark, or NULL. An item's or the typed row's name is its source. */
Outline *catalogue_outline(const Catalogue *catalogue, const char *typed, char *const *marked);
