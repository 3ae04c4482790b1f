/* SHA-256 and its HMAC, of short texts. */
#pragma once

#include <stddef.h>

enum { SHA256_BYTES = 32 };

typedef struct {
    unsigned char bytes[SHA256_BYTES];
} Sha256;

Sha256 sha256(const void *data, size_t size);
Sha256 sha256_hmac(const void *key, size_t key_size, const char *message);
