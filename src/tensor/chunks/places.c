#include "tensor/chunks/places.h"

#include "base/hash.h"

#include <uv.h>

enum { ENTRY_BYTES = 16, CRC_BYTES = 4 };

/* A shard's table that has been read. */
typedef struct {
    const Bytes *bytes;
    int64_t offset, size;
    char *entries;
} Table;

struct ChunkCache {
    Inflations *inflations;
    uv_mutex_t lock; /* guards the formats' locators, and all below */
    VEC(Table) tables;
    HashIndex tables_by_place;
    int64_t table_bytes;
};

static void forget_tables(ChunkCache *cache) {
    for (int i = 0; i < cache->tables.count; i++)
        free(cache->tables.items[i].entries);
    vec_free(&cache->tables);
    hash_index_free(&cache->tables_by_place);
    cache->table_bytes = 0;
}

static void free_cache(void *data) {
    ChunkCache *cache = data;
    forget_tables(cache);
    uv_mutex_destroy(&cache->lock);
}

ChunkCache *chunk_cache_new(Arena *arena) {
    ChunkCache *cache = arena_new(arena, ChunkCache);
    cache->inflations = inflations_new(arena);
    uv_mutex_init(&cache->lock);
    arena_defer(arena, free_cache, cache);
    return cache;
}

Inflations *chunk_cache_inflations(const ChunkCache *cache) {
    return cache->inflations;
}

int64_t places_in_shard(const ChunkGrid *grid, int rank) {
    int64_t count = 1;
    for (int axis = 0; grid->sharding.shape && axis < rank; axis++)
        count = capped_mul(count, grid->sharding.shape[axis] / grid->shape[axis]);
    return count;
}

/* One chunk that is being looked for. */
typedef struct {
    ChunkCache *cache;
    const ChunkGrid *grid;
    int rank;
    const int64_t *corner;
    Needs *needs; /* NULL when it may read */
} Query;

static uint64_t hash_table(const Table *table) {
    return hash_int(hash_int(hash_seed(), (uintptr_t)table->bytes), table->offset);
}

static const char *find_entries(const ChunkCache *cache, const Table *wanted) {
    HashSearch search = hash_search(hash_table(wanted));
    for (int i; (i = hash_index_next(&cache->tables_by_place, &search)) != NONE;) {
        const Table *table = &cache->tables.items[i];
        if (table->bytes == wanted->bytes && table->offset == wanted->offset &&
            table->size == wanted->size)
            return table->entries;
    }
    return NULL;
}

static const char *read_entries(const Query *query, Bytes *bytes, Table table, Error *error) {
    ChunkCache *cache = query->cache;
    table.entries = bytes_load(bytes, table.offset, table.size, error);
    if (!table.entries)
        return NULL;
    if (query->grid->sharding.table_has_crc32c && !crc32c_ends(table.entries, table.size)) {
        free(table.entries);
        error_set_as(error, ERROR_DAMAGED, "the checksum of its shard's index is wrong");
        return NULL;
    }
    if (cache->table_bytes > LIMIT_SHARD_INDEX_BYTES)
        forget_tables(cache);
    cache->table_bytes += table.size + (int64_t)sizeof table;
    hash_index_add(&cache->tables_by_place, hash_table(&table), cache->tables.count);
    vec_push(&cache->tables, table);
    return table.entries;
}

/* Narrows the place of a shard down to that of the chunk. */
static bool apply_entry(const Query *query, const char *entries, ChunkPlace *place, Error *error) {
    const int64_t *shard = query->grid->sharding.shape;
    const int64_t *chunk = query->grid->shape;
    int64_t index = 0;
    for (int axis = 0; axis < query->rank; axis++)
        index =
            index * (shard[axis] / chunk[axis]) + query->corner[axis] % shard[axis] / chunk[axis];
    uint64_t offset = load_le(entries + index * ENTRY_BYTES, 8);
    uint64_t size = load_le(entries + index * ENTRY_BYTES + 8, 8);
    if (offset == UINT64_MAX && size == UINT64_MAX) {
        *place = (ChunkPlace){0};
        return true;
    }
    if (offset > (uint64_t)place->size || size > place->size - offset)
        return fail_damaged(error, "it reaches outside its shard");
    place->offset += (int64_t)offset;
    place->size = (int64_t)size;
    return true;
}

static bool find_in_shard(const Query *query, ChunkPlace *place, Error *error) {
    const Sharding *sharding = &query->grid->sharding;
    int64_t chunks = places_in_shard(query->grid, query->rank);
    Table table = {place->bytes, place->offset, .size = chunks * ENTRY_BYTES};
    if (sharding->table_has_crc32c)
        table.size += CRC_BYTES;
    if (table.size > place->size)
        return fail_damaged(error, "its shard is too short to have an index");
    if (!sharding->table_is_first)
        table.offset += place->size - table.size;
    const char *entries = find_entries(query->cache, &table);
    if (!entries && !query->needs)
        entries = read_entries(query, place->bytes, table, error);
    if (entries)
        return apply_entry(query, entries, place, error);
    if (!query->needs)
        return false;
    needs_add(query->needs, place->bytes, table.offset, table.size);
    if (sharding->table_is_first)
        place->offset += table.size;
    place->size -= table.size;
    return chunks == 1;
}

static bool find(const Query *query, ChunkPlace *place, Error *error) {
    const ChunkGrid *grid = query->grid;
    const int64_t *unit = grid->sharding.shape ? grid->sharding.shape : grid->shape;
    int64_t cell[LIMIT_RANK];
    for (int axis = 0; axis < query->rank; axis++)
        cell[axis] = query->corner[axis] / unit[axis];
    *place = (ChunkPlace){0};
    uv_mutex_lock(&query->cache->lock);
    bool ok = grid->locate(grid->context, cell, !query->needs, place, error);
    if (ok && place->bytes && !bytes_holds(place->bytes, place->offset, place->size))
        ok = fail_damaged(error, "it reaches past the end of %s, which may be cut short",
                          place->bytes->name);
    if (ok && place->bytes && grid->sharding.shape)
        ok = find_in_shard(query, place, error);
    uv_mutex_unlock(&query->cache->lock);
    return ok;
}

bool places_find(ChunkCache *cache, const ChunkGrid *grid, int rank, const int64_t *corner,
                 ChunkPlace *place, Error *error) {
    return find(&(Query){cache, grid, rank, corner, NULL}, place, error);
}

bool places_peek(ChunkCache *cache, const ChunkGrid *grid, int rank, const int64_t *corner,
                 ChunkPlace *place, Needs *needs) {
    Error ignored;
    return find(&(Query){cache, grid, rank, corner, needs}, place, &ignored);
}
