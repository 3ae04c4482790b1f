/* Reads a FlatBuffer in place, a page at a time. Whatever lies outside the bytes reads as absent,
 * and the first such fault is kept: look at `failed` before anything that was read is believed. */
#pragma once

#include "base/text.h"
#include "io/bytes.h"

enum { FLAT_PAGES = 1024 };

typedef struct {
    Bytes *bytes;
    bool failed;
    Error error;

    /* Private to flat.c. */
    int64_t budget; /* bytes; many offsets may lead to the same long list */
    int64_t page_size;
    int64_t held[FLAT_PAGES]; /* for each place, 1 + the number of its page */
    uint8_t *pages;
} Flat;

/* All zeros is one that is absent, and has only defaults. */
typedef struct {
    int64_t at, slots_at;
    int slot_count;
} FlatTable;

typedef struct {
    int64_t at, count;
} FlatList;

Flat *flat_new(Bytes *bytes);
void flat_free(Flat *flat);

/* Zeros on failure. */
void flat_read(Flat *flat, int64_t at, void *out, int64_t size);

/* The table that the offset at byte `at` leads to. */
FlatTable flat_root(Flat *flat, int64_t at);

/* Fields, by their slot. Numbers have 1 to 8 bytes. */
bool flat_has(Flat *flat, FlatTable table, int slot);
int64_t flat_int(Flat *flat, FlatTable table, int slot, int size, int64_t otherwise);
uint64_t flat_unsigned(Flat *flat, FlatTable table, int slot, int size);
double flat_real(Flat *flat, FlatTable table, int slot, int size);
FlatTable flat_table(Flat *flat, FlatTable table, int slot);

/* Its items lie inside the bytes, unless `item_size` is 0. */
FlatList flat_list(Flat *flat, FlatTable table, int slot, int item_size);

/* Items of a list. One that it does not have is absent, or 0. */
FlatTable flat_table_at(Flat *flat, FlatList list, int64_t index);
int64_t flat_int_at(Flat *flat, FlatList list, int64_t index, int size);
double flat_real_at(Flat *flat, FlatList list, int64_t index, int size);

/* A list of bytes as text, in `arena`. */
const char *flat_text(Flat *flat, FlatList list, Arena *arena);
const char *flat_string(Flat *flat, FlatTable table, int slot, Arena *arena);

enum { FLAT_OFFSET = 4, FLAT_END = -1 };

/* For a remote file, hints what each table of the list has at the end of `slots`, a path that ends
 * with FLAT_END. What is on the way there is read, and should have been hinted before. */
void flat_expect(Flat *flat, FlatList tables, const int *slots);
