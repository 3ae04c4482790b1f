/* cmocka, with what it needs before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#undef fail /* ours; cmocka has its own */
#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
