#include "tensor/gather.h"

#include "tensor/kernels/turn.h"

int stride_by_longest_out_step(const void *a, const void *b) {
    return COMPARE(llabs(((const Stride *)b)->out_step), llabs(((const Stride *)a)->out_step));
}

static inline void copy_values(Stride axis, int64_t size, const char *in, char *out) {
    for (int64_t i = 0; i < axis.count; i++)
        memcpy(out + i * axis.out_step * size, in + i * axis.in_step * size, size);
}

/* A size that the compiler knows makes each copy one move. */
static void copy_line(Stride axis, int64_t size, const char *in, char *out) {
    if (axis.in_step == 1 && axis.out_step == 1)
        memcpy(out, in, axis.count * size);
    else if (size == sizeof(uint16_t))
        copy_values(axis, sizeof(uint16_t), in, out);
    else if (size == sizeof(uint32_t))
        copy_values(axis, sizeof(uint32_t), in, out);
    else
        copy_values(axis, size, in, out);
}

static void copy_axes(const Stride *axes, int rank, int64_t size, const char *in, char *out) {
    if (!rank) {
        memcpy(out, in, size);
    } else if (rank == 1) {
        copy_line(*axes, size, in, out);
    } else if (rank == 2 && axes[0].in_step == 1 && axes[1].out_step == 1) {
        Turn turn = {axes[1].count, axes[0].count, axes[1].in_step * size, axes[0].out_step * size};
        turn_matrix(turn, size, in, out);
    } else {
        for (int64_t i = 0; i < axes->count; i++)
            copy_axes(axes + 1, rank - 1, size, in + i * axes->in_step * size,
                      out + i * axes->out_step * size);
    }
}

/* Makes one axis of neighbours that follow on from each other on both sides. */
static int join_axes(Stride *axes, int rank) {
    int kept = 0;
    for (int axis = 0; axis < rank; axis++) {
        Stride inner = axes[axis];
        if (kept && axes[kept - 1].in_step == inner.in_step * inner.count &&
            axes[kept - 1].out_step == inner.out_step * inner.count)
            inner.count *= axes[--kept].count;
        axes[kept++] = inner;
    }
    return kept;
}

/* Copies in the order of `out`, which unlike `in` may be too large for the cache. */
void gather_values(const Stride *axes, int rank, size_t size, const char *in, char *out) {
    Stride sorted[LIMIT_RANK];
    int kept = 0;
    for (int axis = 0; axis < rank; axis++)
        if (axes[axis].count > 1)
            sorted[kept++] = axes[axis];
    qsort(sorted, kept, sizeof *sorted, stride_by_longest_out_step);
    copy_axes(sorted, join_axes(sorted, kept), (int64_t)size, in, out);
}
