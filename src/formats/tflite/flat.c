#include "formats/tflite/flat.h"

#include "base/limits.h"
#include "base/number.h"
#include "formats/strings.h"
#include "tensor/floats.h"

enum { LOCAL_PAGE = 4096, REMOTE_PAGE = 512, SLOT_BYTES = 2, SLOTS_START = 4 };

/* What is hinted around the start of a table or a list. A table's slots mostly lie just before it.
 */
enum { EXPECTED_BEFORE = 64, EXPECTED_AFTER = 320 };

Flat *flat_new(Bytes *bytes) {
    enum { LEAST_BUDGET = 1 << 20 };
    Flat *flat = mem_new(Flat);
    flat->bytes = bytes;
    flat->budget = MIN(capped_add(LEAST_BUDGET, capped_mul(bytes->size, LIMIT_TFLITE_EXPANSION)),
                       LIMIT_TFLITE_READ_BYTES);
    flat->page_size = bytes->is_remote ? REMOTE_PAGE : LOCAL_PAGE;
    int64_t pages = MIN(ceil_div(bytes->size, flat->page_size), FLAT_PAGES);
    flat->pages = mem_resize(NULL, MAX(pages, 1), flat->page_size);
    return flat;
}

void flat_free(Flat *flat) {
    free(flat->pages);
    free(flat);
}

static bool check_range(Flat *flat, int64_t at, int64_t size) {
    if (flat->failed)
        return false;
    if (bytes_holds(flat->bytes, at, size))
        return true;
    flat->failed = true;
    if (at < 0)
        return fail_damaged(&flat->error, "damaged: an offset leads before its start");
    return fail_damaged(
        &flat->error, "cut short or damaged: it has %s, and needs at least %s; download it again",
        number_counted(flat->bytes->size, "byte").text, number_grouped(capped_add(at, size)).text);
}

static bool charge(Flat *flat, int64_t size) {
    flat->budget -= size;
    if (flat->budget >= 0)
        return true;
    flat->failed = true;
    return fail(&flat->error, "reading its tables is over the limit of %d times its size, or %s",
                LIMIT_TFLITE_EXPANSION, number_counted(LIMIT_TFLITE_READ_BYTES, "byte").text);
}

static const uint8_t *hold_page(Flat *flat, int64_t page) {
    uint8_t *place = flat->pages + page % FLAT_PAGES * flat->page_size;
    int64_t *held = &flat->held[page % FLAT_PAGES];
    if (*held == page + 1)
        return place;
    int64_t start = page * flat->page_size;
    int64_t size = MIN(flat->page_size, flat->bytes->size - start);
    *held = 0;
    flat->failed = !bytes_read(flat->bytes, start, place, size, &flat->error);
    if (flat->failed)
        return NULL;
    *held = page + 1;
    return place;
}

void flat_read(Flat *flat, int64_t at, void *out, int64_t size) {
    memset(out, 0, size);
    if (!check_range(flat, at, size) || !charge(flat, size))
        return;
    if (size > flat->page_size)
        bytes_expect(flat->bytes, at, size);
    for (int64_t done = 0; done < size;) {
        int64_t inside = (at + done) % flat->page_size;
        int64_t taken = MIN(size - done, flat->page_size - inside);
        const uint8_t *page = hold_page(flat, (at + done) / flat->page_size);
        if (!page)
            return;
        memcpy((char *)out + done, page + inside, taken);
        done += taken;
    }
}

static uint64_t unsigned_at(Flat *flat, int64_t at, int size) {
    uint64_t number = 0;
    flat_read(flat, at, &number, size);
    return number;
}

static int64_t int_at(Flat *flat, int64_t at, int size) {
    int spare = 64 - 8 * size;
    return (int64_t)(unsigned_at(flat, at, size) << spare) >> spare;
}

static double real_at(Flat *flat, int64_t at, int size) {
    if (size == sizeof(float))
        return float_from_bits((uint32_t)unsigned_at(flat, at, size));
    double number;
    flat_read(flat, at, &number, sizeof number);
    return number;
}

static int64_t follow(Flat *flat, int64_t at) {
    return at + (int64_t)unsigned_at(flat, at, FLAT_OFFSET);
}

FlatTable flat_root(Flat *flat, int64_t at) {
    FlatTable table = {.at = follow(flat, at)};
    int64_t layout = table.at - int_at(flat, table.at, FLAT_OFFSET);
    table.slots_at = layout + SLOTS_START;
    table.slot_count = ((int)unsigned_at(flat, layout, SLOT_BYTES) - SLOTS_START) / SLOT_BYTES;
    return flat->failed ? (FlatTable){0} : table;
}

/* 0 if it is absent. */
static int64_t field_at(Flat *flat, FlatTable table, int slot) {
    if (slot >= table.slot_count)
        return 0;
    int64_t offset =
        (int64_t)unsigned_at(flat, table.slots_at + (int64_t)slot * SLOT_BYTES, SLOT_BYTES);
    return offset ? table.at + offset : 0;
}

bool flat_has(Flat *flat, FlatTable table, int slot) {
    return field_at(flat, table, slot);
}

int64_t flat_int(Flat *flat, FlatTable table, int slot, int size, int64_t otherwise) {
    int64_t at = field_at(flat, table, slot);
    return at ? int_at(flat, at, size) : otherwise;
}

uint64_t flat_unsigned(Flat *flat, FlatTable table, int slot, int size) {
    int64_t at = field_at(flat, table, slot);
    return at ? unsigned_at(flat, at, size) : 0;
}

double flat_real(Flat *flat, FlatTable table, int slot, int size) {
    int64_t at = field_at(flat, table, slot);
    return at ? real_at(flat, at, size) : 0;
}

FlatTable flat_table(Flat *flat, FlatTable table, int slot) {
    int64_t at = field_at(flat, table, slot);
    return at ? flat_root(flat, at) : (FlatTable){0};
}

FlatList flat_list(Flat *flat, FlatTable table, int slot, int item_size) {
    int64_t at = field_at(flat, table, slot);
    if (!at)
        return (FlatList){0};
    at = follow(flat, at);
    FlatList list = {at + FLAT_OFFSET, (int64_t)unsigned_at(flat, at, FLAT_OFFSET)};
    /* Callers make room for the items before they read them. */
    bool fits = check_range(flat, list.at, list.count * item_size) &&
                (!item_size || charge(flat, list.count));
    return fits ? list : (FlatList){0};
}

static bool has_item(FlatList list, int64_t index) {
    return index >= 0 && index < list.count;
}

FlatTable flat_table_at(Flat *flat, FlatList list, int64_t index) {
    return has_item(list, index) ? flat_root(flat, list.at + index * FLAT_OFFSET) : (FlatTable){0};
}

int64_t flat_int_at(Flat *flat, FlatList list, int64_t index, int size) {
    return has_item(list, index) ? int_at(flat, list.at + index * size, size) : 0;
}

double flat_real_at(Flat *flat, FlatList list, int64_t index, int size) {
    return has_item(list, index) ? real_at(flat, list.at + index * size, size) : 0;
}

const char *flat_text(Flat *flat, FlatList list, Arena *arena) {
    if (!list.count || !check_range(flat, list.at, list.count))
        return "";
    if (list.count > LIMIT_HEADER_BYTES) {
        flat->failed = true;
        error_set(&flat->error, "a string is over the limit of %s",
                  number_counted(LIMIT_HEADER_BYTES, "byte").text);
        return "";
    }
    char *raw = arena_array(arena, char, list.count + 1);
    flat_read(flat, list.at, raw, list.count);
    if (flat->failed || (int64_t)strlen(raw) == list.count)
        return raw;
    Text whole = {0};
    strings_add_counted(&whole, raw, list.count);
    const char *text = arena_string(arena, whole.data);
    text_free(&whole);
    return text;
}

const char *flat_string(Flat *flat, FlatTable table, int slot, Arena *arena) {
    return flat_text(flat, flat_list(flat, table, slot, 1), arena);
}

/* The offset that leads to the end of the path; 0 if it is absent. */
static int64_t last_offset(Flat *flat, int64_t at, const int *slots) {
    for (; at && *slots != FLAT_END; slots++)
        at = field_at(flat, flat_root(flat, at), *slots);
    return at;
}

static void expect_pages(const Flat *flat, int64_t start, int64_t end) {
    start = MAX(start, 0) / flat->page_size * flat->page_size;
    end = MIN(ceil_div(end, flat->page_size) * flat->page_size, flat->bytes->size);
    if (start < end)
        bytes_expect(flat->bytes, start, end - start);
}

/* Hints go out at the next read, so all are given after the reads that find them. */
void flat_expect(Flat *flat, FlatList tables, const int *slots) {
    if (!flat->bytes->is_remote || flat->failed)
        return;
    expect_pages(flat, tables.at, tables.at + tables.count * FLAT_OFFSET);
    VEC(int64_t) targets = {0};
    for (int64_t i = 0; i < MIN(tables.count, LIMIT_TENSORS) && !flat->failed; i++) {
        int64_t at = last_offset(flat, tables.at + i * FLAT_OFFSET, slots);
        if (at)
            vec_push(&targets, follow(flat, at));
    }
    for (int i = 0; i < targets.count; i++)
        expect_pages(flat, targets.items[i] - EXPECTED_BEFORE, targets.items[i] + EXPECTED_AFTER);
    vec_free(&targets);
}
