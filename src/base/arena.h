/* Memory that is freed all at once. All zeros is an empty arena. Not for two threads at a time. */
#pragma once

#include "base/memory.h"

#include <stdarg.h>

typedef struct {
    struct ArenaBlock *blocks;
    struct ArenaBlock *spares; /* left by arena_rewind */
    struct ArenaCleanup *cleanups;
    char *next, *end;
    int shared_blocks;  /* how many it has taken for small things */
    bool may_grow_huge; /* its owner never rewinds it, so once large it can go on in huge pages */
} Arena;

/* Zeroed, and aligned to 8. */
NEVER_NULL void *arena_alloc(Arena *arena, size_t count, size_t size);
NEVER_NULL void *arena_copy(Arena *arena, const void *items, size_t count, size_t size);
NEVER_NULL char *arena_string(Arena *arena, const char *text);
char *arena_string_or_null(Arena *arena, const char *text);
NEVER_NULL char *arena_substring(Arena *arena, const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(2) char *arena_printf(Arena *arena, const char *format, ...);
NEVER_NULL char *arena_vprintf(Arena *arena, const char *format, va_list arguments);

#define arena_new(arena, Type) ((Type *)arena_alloc(arena, 1, sizeof(Type)))
#define arena_array(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))
#define arena_copy_vec(arena, vec) \
    arena_copy(arena, (vec)->items, (vec)->count, sizeof *(vec)->items)

/* Calls `cleanup(object)` when the arena is freed, latest first. */
void arena_defer(Arena *arena, void (*cleanup)(void *), void *object);

/* How full an arena was at some time. */
typedef struct {
    struct ArenaBlock *blocks;
    char *next, *end;
} ArenaLevel;

static inline ArenaLevel arena_level(const Arena *arena) {
    return (ArenaLevel){arena->blocks, arena->next, arena->end};
}

/* Takes back all that was allocated since, to use it again. No cleanup may have been deferred. */
void arena_rewind(Arena *arena, ArenaLevel level);

/* Leaves the arena empty, and usable again. */
void arena_free(Arena *arena);
