#include "tensor/kernels/product.h"

#include "tensor/kernels/avx2.h"

typedef float Lanes __attribute__((vector_size(32), aligned(4), may_alias));

/* The sums of a block stay in registers. */
enum { LANES = 8, BLOCK_ROWS = 4, BLOCK_VECTORS = 2, BLOCK_COLUMNS = BLOCK_VECTORS * LANES };

#define INLINE static inline __attribute__((always_inline))

INLINE void add_block(const Product *product, int64_t row, int rows, int64_t column, float *out) {
    Lanes sums[BLOCK_ROWS][BLOCK_VECTORS] = {0};
    for (int64_t k = 0; k < product->rank; k++) {
        const Lanes *right = (const Lanes *)(product->right + k * product->right_step + column);
#pragma GCC unroll 4
        for (int i = 0; i < rows; i++) {
            float left = product->left[(row + i) * product->left_step + k];
            sums[i][0] += left * right[0];
            sums[i][1] += left * right[1];
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < rows; i++) {
        Lanes *values = (Lanes *)(out + (row + i) * product->columns + column);
        values[0] += sums[i][0];
        values[1] += sums[i][1];
    }
}

INLINE void add_one(const Product *product, int64_t row, int64_t column, float *out) {
    const float *left = product->left + row * product->left_step;
    float sum = 0;
    for (int64_t k = 0; k < product->rank; k++)
        sum += left[k] * product->right[k * product->right_step + column];
    out[row * product->columns + column] += sum;
}

INLINE void add_all(Product product, float *out) {
    int64_t column = 0;
    for (; column + BLOCK_COLUMNS <= product.columns; column += BLOCK_COLUMNS) {
        int64_t row = 0;
        for (; row + BLOCK_ROWS <= product.rows; row += BLOCK_ROWS)
            add_block(&product, row, BLOCK_ROWS, column, out);
        for (; row < product.rows; row++)
            add_block(&product, row, 1, column, out);
    }
    for (; column < product.columns; column++)
        for (int64_t row = 0; row < product.rows; row++)
            add_one(&product, row, column, out);
}

#ifdef __x86_64__
/* Without FMA, so that it rounds as the portable code does. */
__attribute__((target("avx2"))) static void add_with_avx2(const Product *product, float *out) {
    add_all(*product, out);
}
#endif

void product_add(const Product *product, float *out) {
#ifdef __x86_64__
    if (has_avx2()) {
        add_with_avx2(product, out);
        return;
    }
#endif
    add_all(*product, out);
}
