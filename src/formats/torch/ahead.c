#include "formats/torch/ahead.h"

enum { VALUE_BYTES = 128 << 10 }; /* of a longer one, only the ends are likely to be read */

/* NULL for a name that leaves the folder. */
static const char *path_of(Arena *arena, const char *folder, const ChunkFile *file) {
    if (!path_stays_inside(file->name))
        return NULL;
    return path_join(arena, folder, path_simplify(arena, file->name));
}

static void find_first_tensors(ChunkTable *table) {
    for (int i = 0; i < table->files.count; i++)
        table->files.items[i].first_tensor = INT64_MAX;
    for (int i = 0; i < table->chunks.count; i++) {
        const Chunk *chunk = &table->chunks.items[i];
        ChunkFile *file = &table->files.items[chunk->file];
        if (chunk->state == CHUNK_ARCHIVED && chunk->corner != NO_CORNER)
            file->first_tensor = MIN(file->first_tensor, chunk->offset);
    }
}

void distributed_expect_starts(Store *store, const char *folder, ChunkTable *table, int64_t size) {
    Arena scratch = {0};
    find_first_tensors(table);
    for (int i = 0; i < MIN(table->files.count, LIMIT_FILES); i++) {
        const ChunkFile *file = &table->files.items[i];
        const char *path = path_of(&scratch, folder, file);
        if (path)
            store_expect(store, path, file->first_tensor == INT64_MAX ? 0 : file->first_tensor,
                         size);
    }
    arena_free(&scratch);
}

/* The file is opened, since a store keeps only a few hints for one that it knows nothing of. */
static void expect_value(Store *store, const char *path, const Chunk *chunk) {
    Bytes *bytes = store_open(store, path, &(Error){0});
    if (!bytes || !bytes_holds(bytes, chunk->offset, chunk->length))
        return;
    int64_t size = MIN(chunk->length, VALUE_BYTES);
    bytes_expect(bytes, chunk->offset, size);
    bytes_expect(bytes, chunk->offset + chunk->length - size, size);
}

void distributed_expect_values(Store *store, const char *folder, const Records *records) {
    const ChunkTable *table = records->table;
    for (int i = 0; store->is_remote && i < records->entries.count; i++) {
        const Entry *entry = &records->entries.items[i];
        int index = records_is_tensor(entry) ? NONE : records_peek(records, entry->name);
        const Chunk *chunk = index == NONE ? NULL : &table->chunks.items[index];
        if (!chunk || chunk->state != CHUNK_ARCHIVED || chunk->file >= LIMIT_FILES)
            continue;
        Arena scratch = {0};
        const char *path = path_of(&scratch, folder, &table->files.items[chunk->file]);
        if (path)
            expect_value(store, path, chunk);
        arena_free(&scratch);
    }
}
