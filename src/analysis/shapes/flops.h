/* What the rules of all formats count arithmetic with. */
#pragma once

#include "analysis/shapes/inference.h"

/* For each element: a maximum, a difference, an exponential, a sum and a quotient; or a mean, a
 * variance, and the scaling by them. */
enum { NORMALISING_FLOPS = 5 };

/* A size that is not a number counts as the least that it can be, but at least 1. */
double flops_amount(Call *call, Size size);
/* Nothing, if the rank is not known. */
double flops_elements(Call *call, const Fact *fact);
/* Adds to what the op costs. */
void flops_charge(Call *call, double flops);

/* Rules. */
void flops_none(Call *call);
void flops_per_input(Call *call);
void flops_normalising(Call *call);
void flops_affine(Call *call);
