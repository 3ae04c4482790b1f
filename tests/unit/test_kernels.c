/* The tuned kernels against the portable ones, and both against plain arithmetic. */
#include "tensor/stats.h"

#include <math.h>
#include <setjmp.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static const char *const tuned_types[] = {"f32",  "f16",  "bf16", "f8e4m3", "f8e5m2", "i8",  "u8",
                                          "q4_0", "q5_0", "q8_0", "q4_k",   "q5_k",   "q6_k"};

enum { COUNT = 8 * TILE + 256 };

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

static void assert_near(double got, double wanted, double allowed) {
    if (!(fabs(got - wanted) <= allowed) && !(isnan(got) && isnan(wanted)))
        fail_msg("%.17g is not within %g of %.17g", got, allowed, wanted);
}

static void assert_same_floats(const DType *dtype, const float *got, const float *wanted,
                               int count) {
    for (int i = 0; i < count; i++)
        if (isnan(wanted[i]) ? !isnan(got[i]) : load_le(got + i, 4) != load_le(wanted + i, 4))
            fail_msg("%s, value %d: %a, not %a", dtype->name, i, got[i], wanted[i]);
}

/* Every pattern of the 16-bit types, and for the others random bytes: NaN scales included. */
static void decoders_agree_to_the_bit(void **state) {
    (void)state;
    enum { BYTES = 2 << 16 };
    uint8_t *bytes = mem_array(uint8_t, BYTES + 1);
    float *tuned = mem_array(float, 2 * BYTES), *portable = mem_array(float, 2 * BYTES);
    uint64_t seed = 1;
    for (int t = 0; t < COUNT_OF(tuned_types); t++) {
        const DType *dtype = dtype_named(tuned_types[t]);
        for (int i = 0; i < BYTES; i++)
            bytes[i + 1] = dtype->block_bytes == 2 ? i / 2 >> i % 2 * 8 : (int)next_random(&seed);
        int blocks = BYTES / dtype->block_bytes - 3 * (dtype->block_bytes == 1);
        kernels_up_to(KERNELS_PORTABLE, dtype).widen(bytes + 1, blocks, portable);
        for (KernelLevel level = KERNELS_AVX2; level <= KERNELS_BEST; level++) {
            kernels_up_to(level, dtype).widen(bytes + 1, blocks, tuned);
            assert_same_floats(dtype, tuned, portable, blocks * dtype->block_elements);
        }
    }
    free(bytes);
    free(tuned);
    free(portable);
}

typedef enum { MIXED, POSITIVE, NEGATIVE, WITH_ZEROS, ANY_BITS, FLAVOURS } Flavour;

static bool suits(Flavour flavour, const DType *dtype, const uint8_t *block) {
    float values[256];
    kernels_up_to(KERNELS_PORTABLE, dtype).widen(block, 1, values);
    for (int i = 0; i < dtype->block_elements && flavour != ANY_BITS; i++)
        if (!(fabsf(values[i]) < 1e6))
            return false;
    if (dtype->block_elements > 1 || dtype == DTYPE(U8))
        return true;
    return flavour == POSITIVE ? values[0] > 0 : flavour != NEGATIVE || values[0] < 0;
}

static uint8_t *random_blocks(Arena *arena, const DType *dtype, Flavour flavour, uint64_t *seed) {
    uint8_t *bytes = arena_array(arena, uint8_t, dtype_bytes(dtype, COUNT));
    for (int at = 0; at < COUNT / dtype->block_elements; at++) {
        uint8_t *block = bytes + at * dtype->block_bytes;
        if (flavour == WITH_ZEROS && next_random(seed) % 3000 == 0)
            block[dtype->block_bytes - 1] = at % 2 * 0x80;
        else
            do
                for (int i = 0; i < dtype->block_bytes; i++)
                    block[i] = next_random(seed);
            while (!suits(flavour, dtype, block));
    }
    return bytes;
}

static Stats stats_with(Slab *slab, Kernels kernels) {
    Stats stats = stats_none();
    slab->kernels = kernels;
    stats_add_slab(&stats, slab);
    return stats;
}

static void assert_same_stats(Stats got, Stats wanted) {
    assert_memory_equal(&got.count, &wanted.count, 4 * sizeof(int64_t));
    assert_memory_equal(&got.min_at, &wanted.min_at, 4 * sizeof(int64_t));
    assert_near(got.min, wanted.min, 0);
    assert_near(got.max, wanted.max, 0);
    assert_near(got.mean, wanted.mean, 2e-7 * fmax(wanted.std, fabs(wanted.mean)));
    assert_near(got.std, wanted.std, 1e-6 * wanted.std);
    assert_near(got.l2, wanted.l2, 1e-6 * wanted.l2);
}

static void statistics_agree_on_every_path(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int t = 0; t < COUNT_OF(tuned_types) * FLAVOURS; t++) {
        const DType *dtype = dtype_named(tuned_types[t / FLAVOURS]);
        Arena arena = {0};
        Slab slab = {.count = COUNT, .dtype = dtype};
        slab.data = random_blocks(&arena, dtype, t % FLAVOURS, &seed);
        Stats in_doubles = stats_with(&slab, (Kernels){0});
        for (KernelLevel level = KERNELS_PORTABLE; level <= KERNELS_BEST; level++)
            assert_same_stats(stats_with(&slab, kernels_up_to(level, dtype)), in_doubles);
        arena_free(&arena);
    }
}

static void pair_sums_agree(void **state) {
    (void)state;
    float a[TILE], b[TILE];
    PairSums wanted = {0};
    uint64_t seed = 3;
    for (int i = 0; i < TILE; i++) {
        a[i] = (float)(next_random(&seed) % 100001) / 7 - 7000;
        b[i] = i % 3 ? a[i] : a[i] * 1.01F + 1;
        wanted.a_squares += (double)a[i] * a[i];
        wanted.b_squares += (double)b[i] * b[i];
        wanted.products += (double)a[i] * b[i];
        wanted.gap_squares += pow((double)b[i] - a[i], 2);
        wanted.widest_gap = fmaxf(wanted.widest_gap, fabsf(b[i] - a[i]));
        wanted.changed += a[i] != b[i];
    }
    for (KernelLevel level = KERNELS_PORTABLE; level <= KERNELS_BEST; level++) {
        PairSums got = kernels_up_to(level, DTYPE(F32)).sum_pair(a, b);
        assert_near(got.a_squares / wanted.a_squares, 1, 1e-7);
        assert_near(got.b_squares / wanted.b_squares, 1, 1e-7);
        assert_near(got.products / wanted.products, 1, 1e-7);
        assert_near(got.gap_squares / wanted.gap_squares, 1, 1e-7);
        assert_near(got.widest_gap, wanted.widest_gap, 0);
        assert_int_equal(got.changed, wanted.changed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoders_agree_to_the_bit),
        cmocka_unit_test(statistics_agree_on_every_path),
        cmocka_unit_test(pair_sums_agree),
    };
    return cmocka_run_group_tests_name("kernels", tests, NULL, NULL);
}
