/* Numbers as people read them. Results come by value: printf("%s", number_grouped(n).text). */
#pragma once

#include "base/memory.h"

typedef struct {
    char text[48];
} Digits;

PRINTF_LIKE(1) Digits digits_printf(const char *format, ...);

Digits number_grouped(int64_t number);                   /* 1,235,814,400 */
Digits number_counted(int64_t number, const char *noun); /* 1 tensor, 1,024 tensors */
Digits number_scaled(double number);                     /* 1.24 B */
Digits number_metric(double number);                     /* 1.24 G */
Digits number_bytes(int64_t bytes);                      /* 2.30 GiB */
Digits number_percent(double fraction);                  /* 12.5%, never 0% or 100% by rounding */
Digits number_rounded(double number, int digits);        /* as %g, with one spelling of NaN */

/* The fewest digits that read back as the same double, or the same float if `single`. */
Digits number_shortest(double number, bool single);

/* Reads 512, 24GiB, 1.5 GB or 80G (which is GiB). */
bool number_parse_bytes(const char *text, int64_t *bytes);
