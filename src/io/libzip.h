/* libzip, loaded when the first archive is opened. It brings OpenSSL with it, and loading that at
 * the start would take as long as all the rest of listing a model. */
#pragma once

#include "base/error.h"

#include <zip.h>

// clang-format off
#define LIBZIP_FUNCTIONS(X) \
    X(discard) X(error_code_zip) X(error_fini) X(error_init) X(error_set) X(error_strerror) \
    X(error_to_data) X(fclose) X(file_get_error) X(fopen_index) X(fread) X(get_error) X(get_name) \
    X(get_num_entries) X(name_locate) X(open_from_source) X(source_free) \
    X(source_function_create) X(source_seek_compute_offset) X(stat_index) X(stat_init) X(strerror)
// clang-format on

/* `libzip.fread` is zip_fread, and so on, once libzip_load has succeeded. */
#define LIBZIP_POINTER(name) __typeof__(zip_##name) *(name);
extern struct Libzip { LIBZIP_FUNCTIONS(LIBZIP_POINTER) } libzip;

/* Any thread may call it, any number of times. */
bool libzip_load(Error *error);
