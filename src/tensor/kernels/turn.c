#include "tensor/kernels/turn.h"

#include "base/memory.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { VECTOR = 16, CACHE_LINE = 64 }; /* bytes */

/* The loops below are fast only where `size` is a constant. */
#define FOR_ONE_SIZE static inline __attribute__((always_inline))

FOR_ONE_SIZE void turn_plainly(Turn turn, int64_t size, const char *in, char *out) {
    for (int64_t column = 0; column < turn.columns; column++)
        for (int64_t row = 0; row < turn.rows; row++)
            memcpy(out + column * turn.out_pitch + row * size,
                   in + row * turn.in_pitch + column * size, size);
}

#ifdef __SSE2__
FOR_ONE_SIZE void interleave(__m128i a, __m128i b, int64_t size, __m128i *out) {
    if (size == 1) {
        out[0] = _mm_unpacklo_epi8(a, b);
        out[1] = _mm_unpackhi_epi8(a, b);
    } else if (size == 2) {
        out[0] = _mm_unpacklo_epi16(a, b);
        out[1] = _mm_unpackhi_epi16(a, b);
    } else {
        out[0] = _mm_unpacklo_epi32(a, b);
        out[1] = _mm_unpackhi_epi32(a, b);
    }
}

/* A square that is one vector wide. Each round moves one bit of a value's row to its column. */
FOR_ONE_SIZE void turn_square(Turn turn, int64_t size, const char *in, char *out) {
    int64_t side = VECTOR / size;
    __m128i rows[VECTOR], mixed[VECTOR];
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        rows[i] = _mm_loadu_si128((const __m128i *)(in + i * turn.in_pitch));
#pragma GCC unroll 4
    for (int64_t width = size; width < VECTOR; width *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < side / 2; i++)
            interleave(rows[i], rows[i + side / 2], size, mixed + 2 * i);
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            rows[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        _mm_storeu_si128((__m128i *)(out + i * turn.out_pitch), rows[i]);
}
#else
FOR_ONE_SIZE void turn_square(Turn turn, int64_t size, const char *in, char *out) {
    turn.rows = turn.columns = VECTOR / size;
    turn_plainly(turn, size, in, out);
}
#endif

/* Rows that lie a power of two apart push each other out of the cache. So a tile is one cache line
 * wide, and each of its lines is read once, and written once. */
FOR_ONE_SIZE void turn_tile(Turn tile, int64_t size, const char *in, char *out) {
    int64_t side = VECTOR / size;
    _Alignas(CACHE_LINE) char turned[CACHE_LINE * CACHE_LINE];
    Turn inward = {.in_pitch = tile.in_pitch, .out_pitch = CACHE_LINE};
    for (int64_t row = 0; row < tile.rows; row += side)
        for (int64_t column = 0; column < tile.columns; column += side)
            turn_square(inward, size, in + row * tile.in_pitch + column * size,
                        turned + column * CACHE_LINE + row * size);
    for (int64_t column = 0; column < tile.columns; column++) {
        char *line = out + column * tile.out_pitch;
        if (tile.rows * size == CACHE_LINE)
            memcpy(line, turned + column * CACHE_LINE, CACHE_LINE);
        else
            memcpy(line, turned + column * CACHE_LINE, tile.rows * size);
    }
}

/* The processor does not foresee writes to so many rows in turn. */
static void prefetch_lines(const char *first, int64_t count, int64_t pitch) {
    for (int64_t i = 0; i < count; i++)
        __builtin_prefetch(first + i * pitch, 1, 2);
}

FOR_ONE_SIZE void turn_in_tiles(Turn turn, int64_t size, const char *in, char *out) {
    bool has_vectors = size == 1 || size == 2 || size == 4;
    int64_t side = VECTOR / size;
    int64_t length = MAX(CACHE_LINE / size, 1);
    for (int64_t left = 0; left < turn.columns; left += length)
        for (int64_t top = 0; top < turn.rows; top += length) {
            Turn tile = turn;
            tile.rows = MIN(length, turn.rows - top);
            tile.columns = MIN(length, turn.columns - left);
            const char *from = in + top * turn.in_pitch + left * size;
            char *to = out + left * turn.out_pitch + top * size;
            if (left + 2 * length <= turn.columns)
                prefetch_lines(to + length * turn.out_pitch, length, turn.out_pitch);
            if (has_vectors && tile.rows % side == 0 && tile.columns % side == 0)
                turn_tile(tile, size, from, to);
            else
                turn_plainly(tile, size, from, to);
        }
}

void turn_matrix(Turn turn, int64_t size, const char *in, char *out) {
    if (size == 1)
        turn_in_tiles(turn, 1, in, out);
    else if (size == 2)
        turn_in_tiles(turn, 2, in, out);
    else if (size == 4)
        turn_in_tiles(turn, 4, in, out);
    else
        turn_in_tiles(turn, size, in, out);
}
