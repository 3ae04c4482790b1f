/* How strongly a pairing that is under way suggests two vertices that are still single. */
#pragma once

#include "analysis/graph_diff/pairing.h"

/* `lead` is what the caller knows for or against them: that they lie near a pair, or have a rival.
 * The result is below LIKENESSES, or NONE if they cannot be paired as things stand. */
enum { TIES = 2, LIKENESSES = 256 }; /* a point is TIES, and a name less */
int likeness(const Pairing *pairing, int first, int second, int lead);

/* How much of two vertices is the same, if they are paired. Either may be NONE. */
int fit(const Pairing *pairing, int first, int second);

/* Mends what a greedy choice has paired the wrong way round, such as a query with a key. */
void pairing_repair(Pairing *pairing);
