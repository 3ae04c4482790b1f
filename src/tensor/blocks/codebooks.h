/* The constants of the IQ types. A point has a byte for each of its elements, the first lowest. */
#pragma once

#include <stdint.h>

extern const uint64_t iq1_s_codebook[2048], iq2_xxs_codebook[256], iq2_xs_codebook[512],
    iq2_s_codebook[1024];
extern const uint32_t iq3_xxs_codebook[256], iq3_s_codebook[512];
extern const float iq4_levels[16];
