#include "model/totals.h"

void totals_add_tensor_as(Totals *totals, const Tensor *tensor, bool tied) {
    if (tensor->piece_of != NONE)
        return;
    const Array *form = tensor_form(tensor);
    bool trainable = tensor->trainable == TRAINABLE_YES;
    totals->tensors++;
    if (trainable)
        totals->unfrozen++;
    if (tensor->trainable == TRAINABLE_NO && tensor->kind == KIND_PARAMETER)
        totals->frozen++;
    if (form->absence && !form->is_left_out)
        totals->absent++;
    if (form->rank == NONE)
        totals->unshaped++;
    if (tensor->undecoded)
        totals->undecoded++;
    if (tied) {
        totals->tied += form->count;
        return;
    }
    totals->elements += form->count; /* the limits keep these sums in range */
    totals->by_kind[tensor->kind] += form->count;
    if (trainable)
        totals->trainable += form->count;
    totals->bytes = capped_add(totals->bytes, tensor_bytes(tensor));
}

void totals_add_tensor(Totals *totals, const Tensor *tensor) {
    totals_add_tensor_as(totals, tensor, tensor->tied_to != NONE);
}

void totals_add(Totals *totals, const Totals *more) {
    totals->elements += more->elements;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        totals->by_kind[kind] += more->by_kind[kind];
    totals->trainable += more->trainable;
    totals->tied += more->tied;
    totals->bytes = capped_add(totals->bytes, more->bytes);
    totals->tensors += more->tensors;
    totals->unfrozen += more->unfrozen;
    totals->frozen += more->frozen;
    totals->absent += more->absent;
    totals->unshaped += more->unshaped;
    totals->undecoded += more->undecoded;
}

bool totals_equal(const Totals *a, const Totals *b) {
    return a->elements == b->elements && memcmp(a->by_kind, b->by_kind, sizeof a->by_kind) == 0 &&
           a->trainable == b->trainable && a->tied == b->tied && a->bytes == b->bytes &&
           a->tensors == b->tensors && a->unfrozen == b->unfrozen && a->frozen == b->frozen &&
           a->absent == b->absent && a->unshaped == b->unshaped && a->undecoded == b->undecoded;
}
