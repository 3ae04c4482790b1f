/* Where files are. Every file that is read comes through a store, so a new kind of store gets every
 * format, folder rule and view.
 *
 * A store, its files and its listings live as long as its arena. One thread at a time may ask it
 * for things; any thread may read its files. A read fails, rather than mix two versions, once its
 * file has changed, and it stops when the thread's work is cancelled (progress_adopt).
 * Errors name the path, and their kind says whether it is missing or denied. */
#pragma once

#include "base/map.h"
#include "io/bytes.h"
#include "io/path.h"

typedef enum {
    ENTRY_FILE,
    ENTRY_FOLDER,
    ENTRY_OTHER,  /* such as a pipe */
    ENTRY_BROKEN, /* listed, but out of reach, as a link to nothing is; opening it says why */
} EntryKind;

/* A link counts as what it leads to. */
typedef struct {
    const char *name; /* in its folder; set only in a listing */
    EntryKind kind;
    int64_t size;      /* of a file */
    uint64_t identity; /* the same for all names of one thing; 0 if it is not known */
    int64_t modified;  /* in nanoseconds, from some fixed moment; likewise */
} FolderEntry;

static inline bool entry_is_hidden(const FolderEntry *entry) {
    return *entry->name == '.';
}

typedef struct {
    const FolderEntry *items; /* in natural order, hidden ones too */
    int count;
} FolderListing;

typedef struct Store Store;

/* A store of the same files, in `arena`, for another thread or another model. It may outlive this
 * one, and any thread may ask for it. */
Store *store_another(Store *store, Arena *arena);

/* A path gives the same file every time. */
Bytes *store_open(Store *store, const char *path, Error *error);

bool store_stat(Store *store, const char *path, FolderEntry *entry, Error *error);

/* A folder is listed once. On failure the listing is empty. */
bool store_list(Store *store, const char *folder, FolderListing *listing, Error *error);

/* The same, but it may stop once it has more than `most` entries. */
bool store_list_up_to(Store *store, const char *folder, int most, FolderListing *listing,
                      Error *error);

/* Says that this range of a file, which need not be open or exist, will be read soon. A negative
 * offset counts from its end. An empty range says only that the path will be asked about. */
void store_expect(Store *store, const char *path, int64_t offset, int64_t size);

/* Says that this folder will be listed soon. */
void store_expect_listing(Store *store, const char *folder);

/* For choosing what to open. To learn why something failed, look at its error's kind. */
bool store_has(Store *store, const char *path);
bool store_has_folder(Store *store, const char *path);

/* The entry of this name, or NULL. */
const FolderEntry *listing_find(FolderListing listing, const char *name);

/* True when the local `path` is, under any name, a file that the store has opened. */
bool store_holds(const Store *store, const char *path);

/* Lets go of what the system has few of, such as descriptors. The files can still be read. */
void store_rest(Store *store);

/* Between these two, headers are read, and reads do not look for changes: headers take many
 * small reads, and a file that is still being downloaded should open. The second returns the first
 * of those reads that failed, or NULL. A remote store_stat that got no answer counts as one. */
void store_begin_headers(Store *store);
const Error *store_end_headers(Store *store);

/* To make a kind of store: embed a Store as the first member, and call store_init. Whatever waits
 * calls progress_check as it does. */

typedef VEC(FolderEntry) FolderEntries;

typedef struct {
    /* `path` lives as long as the store, and becomes the file's name. If it has no `expect`
     * of its own, that of the store is called. */
    Bytes *(*open)(Store *store, const char *path, Error *error);
    bool (*stat)(Store *store, const char *path, FolderEntry *entry, Error *error);
    /* Adds all but "." and "..", in any order, with their names in the store's arena. */
    bool (*list)(Store *store, const char *folder, FolderEntries *entries, Error *error);
    /* NULL for a store that is only a step on the way to a model's files, as an archive's is. */
    Store *(*another)(Store *store, Arena *arena);

    /* These may be NULL. A range may reach past the file's end. */
    void (*expect)(Store *store, const char *path, int64_t offset, int64_t size);
    void (*expect_listing)(Store *store, const char *folder);
    bool (*holds)(const Store *store, const char *path);
    void (*rest)(Store *store);
    void (*end_headers)(Store *store);
} StoreOps;

struct Store {
    const StoreOps *ops;
    Arena *arena;
    bool is_remote;   /* asking it for anything may take a round trip */
    bool in_headers;  /* since store_begin_headers */
    int most_entries; /* `list` may stop once it has added more */

    /* Private to store.c. */
    VEC(Bytes *) files;
    VEC(FolderListing) listings;
    Map files_by_path, listings_by_path;
    struct HeaderFault *header_fault;
};

void store_init(Store *store, const StoreOps *ops, Arena *arena);
