/* The bytes of HDF5's structures: reading them in bounded work, and taking their fields apart. */
#pragma once

#include "base/hash.h"
#include "io/bytes.h"

/* Sizes and addresses stop here, far beyond any file, so that a few of them can be added. */
#define HDF5_BEYOND (INT64_C(1) << 60)

enum { SIGNATURE_BYTES = 4, CHECKSUM_BYTES = 4 };

/* What is left of a structure. Taking too much gives zeros, and sets `is_short`. */
typedef struct {
    const uint8_t *at;
    int64_t left;
    bool is_short;
} Fields;

/* What the superblock says of all other structures. */
typedef struct {
    Bytes *bytes;
    int64_t base; /* that addresses count from */
    int address_size, length_size;
} Hdf5Units;

typedef struct {
    int64_t address, size;
    const uint8_t *data;
} Hdf5Block;

/* For one thread at a time. */
typedef struct {
    Hdf5Units units;
    Arena arena;          /* of all that was read */
    int64_t budget;       /* structures can point at each other in circles, so work is counted */
    int64_t bad_checksum; /* the first structure that had one, or NONE. Reading goes on. */

    int64_t bytes_read;
    bool may_not_read; /* it has only what h5_keep has kept */

    /* While scout.c is at work, a read of bytes that are not on their way asks for them, sets
     * `has_missed`, and fails. */
    int wave; /* or 0 */
    bool has_missed;

    /* Private to input.c. */
    struct Hdf5Page **pages;
    VEC(Hdf5Block) kept;
    HashIndex kept_by_address;
    VEC(struct Hdf5Asked {
        int64_t page;
        int wave;
    })
    asked;
    HashIndex asked_by_page;
} Hdf5Input;

void h5_input_init(Hdf5Input *input, Hdf5Units units);
void h5_input_free(Hdf5Input *input);

/* Gives it the budget that it started with. */
void h5_renew(Hdf5Input *input);
bool h5_spend(Hdf5Input *input, int64_t bytes, Error *error);

/* A structure, as the messages call it. */
typedef struct {
    const char *name;
    const char *signature; /* which is checked and skipped, or NULL */
    bool has_checksum;     /* in its last bytes, which are checked and cut off */
    int checksum_at;       /* or if not 0, this far in, and of all bytes with itself as zeros */
} Structure;

bool h5_read(Hdf5Input *input, const Structure *what, int64_t address, int64_t size, Fields *fields,
             Error *error);

/* The same for a structure that is looked into many times. It is read and checked once. */
bool h5_keep(Hdf5Input *input, const Structure *what, int64_t address, int64_t size, Fields *fields,
             Error *error);

/* Says, once, that a structure of a remote file may be read soon. */
void h5_expect(Hdf5Input *input, int64_t address, int64_t size);

/* True when a walk that failed in one branch should try the others, to learn what they need. */
static inline bool h5_is_scouting(const Hdf5Input *input) {
    return input->has_missed && input->budget > 0;
}

void hdf5_set_damaged(Error *error, const Structure *what, int64_t address);
#define fail_structure(...) (hdf5_set_damaged(__VA_ARGS__), failed())

/* Bob Jenkins's lookup3, as HDF5 uses it. */
uint32_t hdf5_checksum(const uint8_t *data, int64_t size);

/* The next `size` bytes, or none of them. */
Fields take_fields(Fields *fields, int64_t size);

/* A number of up to 8 bytes. */
uint64_t take_number(Fields *fields, int size);

/* These stop at HDF5_BEYOND. An address is from the start of the bytes, or NONE if undefined. */
int64_t take_size(Fields *fields, int size);
int64_t take_length(Fields *fields, const Hdf5Units *units);
int64_t take_address(Fields *fields, const Hdf5Units *units);

static inline int take_byte(Fields *fields) {
    return (int)take_number(fields, 1);
}

static inline int take_short(Fields *fields) {
    return (int)take_number(fields, 2);
}

static inline void skip_fields(Fields *fields, int64_t size) {
    take_fields(fields, size);
}

/* A copy of the bytes, up to the first NUL among them. */
const char *fields_string(Fields fields, Arena *arena);

static inline int64_t padded_to_8(int64_t size) {
    return (size + 7) / 8 * 8;
}

/* Of a positive number, rounded down. */
static inline int log2_of(int64_t number) {
    return 63 - __builtin_clzll((uint64_t)number | 1);
}

/* How many bytes HDF5 gives to a field that holds numbers up to this. */
static inline int width_for(int64_t most) {
    return log2_of(most) / 8 + 1;
}

/* Which stands for an undefined address, or an unlimited length. */
static inline uint64_t all_ones(int width) {
    return width < 8 ? (UINT64_C(1) << 8 * width) - 1 : UINT64_MAX;
}

static inline bool is_power_of_2(int64_t number) {
    return number > 0 && (number & (number - 1)) == 0;
}
