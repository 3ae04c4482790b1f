#include "base/arena.h"

#include <stdio.h>
#include <string.h>

/* Under AddressSanitizer each allocation is its own block, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 64 << 10 };
#endif

struct ArenaBlock {
    struct ArenaBlock *previous;
    size_t size;
    char data[];
};

struct ArenaCleanup {
    struct ArenaCleanup *previous;
    void (*run)(void *);
    void *object;
};

static char *add_block(Arena *arena, size_t bytes) {
    struct ArenaBlock *block = arena->spares;
    if (block && block->size == bytes) {
        arena->spares = block->previous;
    } else {
        block = mem_zeroed(1, sizeof *block + bytes);
        block->size = bytes;
    }
    block->previous = arena->blocks;
    arena->blocks = block;
    return block->data;
}

static void start_shared_block(Arena *arena) {
    enum { SMALL_BLOCKS_FIRST = 16 };
    arena->shared_blocks++;
    if (!arena->may_grow_huge || arena->shared_blocks <= SMALL_BLOCKS_FIRST) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->end = arena->next + BLOCK_BYTES;
        return;
    }
    struct ArenaBlock *block = mem_huge_page();
    block->previous = arena->blocks;
    block->size = HUGE_PAGE_BYTES - sizeof *block;
    arena->blocks = block;
    arena->next = block->data;
    arena->end = block->data + block->size;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (!checked_mul(count, size, &bytes) || bytes > SIZE_MAX / 2)
        bytes = SIZE_MAX / 2; /* fails as out of memory */
    if (bytes >= BLOCK_BYTES / 4 + 1 || !BLOCK_BYTES)
        return add_block(arena, bytes);
    bytes = (bytes + 7) & ~(size_t)7;
    if (!arena->next || bytes > (size_t)(arena->end - arena->next))
        start_shared_block(arena);
    arena->next += bytes;
    return arena->next - bytes;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size) {
    void *copy = arena_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *arena_substring(Arena *arena, const char *text, size_t length) {
    /* Text needs no alignment, so it fills a block from the other end. */
    bool fits = arena->next && length < (size_t)(arena->end - arena->next);
    char *copy = fits ? arena->end -= length + 1 : arena_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_string(Arena *arena, const char *text) {
    return arena_substring(arena, text, strlen(text));
}

char *arena_string_or_null(Arena *arena, const char *text) {
    return text ? arena_string(arena, text) : NULL;
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t size = (size_t)MAX(length, 0) + 1;
    char *text = arena_alloc(arena, size, 1);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_defer(Arena *arena, void (*cleanup)(void *), void *object) {
    struct ArenaCleanup *entry = arena_new(arena, struct ArenaCleanup);
    *entry = (struct ArenaCleanup){arena->cleanups, cleanup, object};
    arena->cleanups = entry;
}

/* Spares are all zeros. Of the block that was being filled, only the two ends were used. */
static void keep_as_spare(Arena *arena, struct ArenaBlock *block) {
    size_t front = (uintptr_t)arena->next - (uintptr_t)block->data;
    if (front <= block->size) {
        memset(block->data, 0, front);
        memset(arena->end, 0, block->data + block->size - arena->end);
    } else {
        memset(block->data, 0, block->size);
    }
    block->previous = arena->spares;
    arena->spares = block;
}

void arena_rewind(Arena *arena, ArenaLevel level) {
    if (arena->blocks == level.blocks && level.next) {
        memset(level.next, 0, arena->next - level.next);
        memset(arena->end, 0, level.end - arena->end);
    } else if (level.next) {
        memset(level.next, 0, level.end - level.next);
    }
    while (arena->blocks != level.blocks) {
        struct ArenaBlock *block = arena->blocks;
        arena->blocks = block->previous;
        if (block->size == BLOCK_BYTES)
            keep_as_spare(arena, block);
        else
            free(block);
    }
    arena->next = level.next;
    arena->end = level.end;
}

static void free_blocks(struct ArenaBlock *block) {
    while (block) {
        struct ArenaBlock *previous = block->previous;
        free(block);
        block = previous;
    }
}

void arena_free(Arena *arena) {
    for (struct ArenaCleanup *entry = arena->cleanups; entry; entry = entry->previous)
        entry->run(entry->object);
    free_blocks(arena->blocks);
    free_blocks(arena->spares);
    *arena = (Arena){0};
}
