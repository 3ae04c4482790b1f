/* What all stores share: nothing is opened or listed twice, and cancelled work asks for nothing. */
#include "io/store.h"

#include "base/progress.h"
#include "base/text.h"

/* A loader may read on several threads. The first to fail fills this in. */
typedef struct HeaderFault {
    atomic_bool happened;
    Error error;
} HeaderFault;

static void forget(void *data) {
    Store *store = data;
    vec_free(&store->files);
    vec_free(&store->listings);
    map_free(&store->files_by_path);
    map_free(&store->listings_by_path);
}

void store_init(Store *store, const StoreOps *ops, Arena *arena) {
    *store = (Store){.ops = ops, .arena = arena};
    arena_defer(arena, forget, store);
}

Store *store_another(Store *store, Arena *arena) {
    return store->ops->another(store, arena);
}

/* A file as its readers get it. */
typedef struct {
    Bytes bytes;
    Bytes *own; /* as its kind of store made it */
    Store *store;
} File;

static void note_fault(Store *store, const Error *error) {
    if (store->in_headers && !atomic_exchange(&store->header_fault->happened, true))
        store->header_fault->error = *error;
}

static bool read_file(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    File *file = (File *)bytes;
    if (file->own->read(file->own, offset, out, size, error))
        return true;
    note_fault(file->store, error);
    return false;
}

static bool confirm_file(Bytes *bytes, Error *error) {
    File *file = (File *)bytes;
    return file->store->in_headers || bytes_confirm(file->own, error);
}

static void expect_file(Bytes *bytes, int64_t offset, int64_t size) {
    File *file = (File *)bytes;
    if (file->own->expect)
        file->own->expect(file->own, offset, size);
    else
        store_expect(file->store, bytes->name, offset, size);
}

Bytes *store_open(Store *store, const char *path, Error *error) {
    int known = map_get(&store->files_by_path, path);
    if (known != NONE)
        return store->files.items[known];
    if (!progress_check(error))
        return NULL;
    path = arena_string(store->arena, path);
    Bytes *own = store->ops->open(store, path, error);
    if (!own)
        return NULL;
    File *file = arena_new(store->arena, File);
    Bytes bytes = {path,        own->size,      read_file,   confirm_file,
                   expect_file, own->is_remote, own->within, own->within_at};
    *file = (File){bytes, own, store};
    *map_at(&store->files_by_path, path) = store->files.count;
    vec_push(&store->files, &file->bytes);
    return &file->bytes;
}

bool store_stat(Store *store, const char *path, FolderEntry *entry, Error *error) {
    if (progress_check(error) && store->ops->stat(store, path, entry, error))
        return true;
    if (store->is_remote && error->kind == ERROR_OTHER) /* which store_has takes for "no" */
        note_fault(store, error);
    return false;
}

static int by_name(const void *a, const void *b) {
    return text_compare_naturally(((const FolderEntry *)a)->name, ((const FolderEntry *)b)->name);
}

bool store_list(Store *store, const char *folder, FolderListing *listing, Error *error) {
    return store_list_up_to(store, folder, INT32_MAX, listing, error);
}

bool store_list_up_to(Store *store, const char *folder, int most, FolderListing *listing,
                      Error *error) {
    int known = map_get(&store->listings_by_path, folder);
    if (known != NONE) {
        *listing = store->listings.items[known];
        return true;
    }
    *listing = (FolderListing){0};
    FolderEntries entries = {0};
    store->most_entries = most;
    bool ok = progress_check(error) && store->ops->list(store, folder, &entries, error);
    if (ok) {
        if (entries.items)
            qsort(entries.items, entries.count, sizeof *entries.items, by_name);
        *listing = (FolderListing){arena_copy_vec(store->arena, &entries), entries.count};
    }
    if (ok && entries.count <= most) {
        *map_at(&store->listings_by_path, arena_string(store->arena, folder)) =
            store->listings.count;
        vec_push(&store->listings, *listing);
    }
    vec_free(&entries);
    return ok;
}

void store_expect(Store *store, const char *path, int64_t offset, int64_t size) {
    if (store->ops->expect)
        store->ops->expect(store, path, offset, size);
}

void store_expect_listing(Store *store, const char *folder) {
    if (store->ops->expect_listing)
        store->ops->expect_listing(store, folder);
}

bool store_has(Store *store, const char *path) {
    FolderEntry entry;
    Error ignored;
    return store_stat(store, path, &entry, &ignored);
}

bool store_has_folder(Store *store, const char *path) {
    FolderEntry entry;
    Error ignored;
    return store_stat(store, path, &entry, &ignored) && entry.kind == ENTRY_FOLDER;
}

const FolderEntry *listing_find(FolderListing listing, const char *name) {
    for (int i = 0; i < listing.count; i++)
        if (text_equal(listing.items[i].name, name))
            return &listing.items[i];
    return NULL;
}

bool store_holds(const Store *store, const char *path) {
    return store->ops->holds && store->ops->holds(store, path);
}

void store_rest(Store *store) {
    if (store->ops->rest)
        store->ops->rest(store);
}

void store_begin_headers(Store *store) {
    store->in_headers = true;
    store->header_fault = arena_new(store->arena, HeaderFault);
}

const Error *store_end_headers(Store *store) {
    store->in_headers = false;
    if (store->ops->end_headers)
        store->ops->end_headers(store);
    return store->header_fault->happened ? &store->header_fault->error : NULL;
}
