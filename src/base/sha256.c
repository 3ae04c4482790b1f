#include "base/sha256.h"

#include "base/text.h"

enum { BLOCK_BYTES = 64, ROUNDS = 64, WORDS = 8 };

/* The fractions of the cube roots of the first primes, and of their square roots. */
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
static const uint32_t first_state[WORDS] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                            0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

static uint32_t rotate(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

static void schedule(const unsigned char *block, uint32_t words[ROUNDS]) {
    for (int i = 0; i < 16; i++, block += 4)
        words[i] = (uint32_t)block[0] << 24 | block[1] << 16 | block[2] << 8 | block[3];
    for (int i = 16; i < ROUNDS; i++) {
        uint32_t early = words[i - 15];
        uint32_t late = words[i - 2];
        words[i] = words[i - 16] + (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) +
                   words[i - 7] + (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
    }
}

static void add_block(uint32_t state[WORDS], const unsigned char *block) {
    enum { A, B, C, D, E, F, G, H };
    uint32_t words[ROUNDS];
    uint32_t v[WORDS];
    schedule(block, words);
    memcpy(v, state, sizeof v);
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t choice = (v[E] & v[F]) ^ (~v[E] & v[G]);
        uint32_t majority = (v[A] & v[B]) ^ (v[A] & v[C]) ^ (v[B] & v[C]);
        uint32_t first = v[H] + (rotate(v[E], 6) ^ rotate(v[E], 11) ^ rotate(v[E], 25)) + choice +
                         round_constants[i] + words[i];
        uint32_t second = (rotate(v[A], 2) ^ rotate(v[A], 13) ^ rotate(v[A], 22)) + majority;
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[E] += first;
        v[A] = first + second;
    }
    for (int i = 0; i < WORDS; i++)
        state[i] += v[i];
}

Sha256 sha256(const void *data, size_t size) {
    enum { LENGTH_BYTES = 8 };
    size_t padded_size = (size + LENGTH_BYTES) / BLOCK_BYTES * BLOCK_BYTES + BLOCK_BYTES;
    unsigned char *padded = mem_array(unsigned char, padded_size);
    memcpy(padded, data, size);
    padded[size] = 0x80;
    for (int i = 0; i < LENGTH_BYTES; i++)
        padded[padded_size - 1 - i] = (unsigned char)((uint64_t)size * 8 >> 8 * i);

    uint32_t state[WORDS];
    memcpy(state, first_state, sizeof state);
    for (size_t at = 0; at < padded_size; at += BLOCK_BYTES)
        add_block(state, padded + at);
    free(padded);

    Sha256 digest;
    for (int i = 0; i < SHA256_BYTES; i++)
        digest.bytes[i] = (unsigned char)(state[i / 4] >> (24 - i % 4 * 8));
    return digest;
}

static Sha256 hash_after_key(const unsigned char *key, int mask, const void *data, size_t size) {
    Text text = {0};
    for (int i = 0; i < BLOCK_BYTES; i++)
        text_repeat(&text, (char)(key[i] ^ mask), 1);
    text_append(&text, data, size);
    Sha256 digest = sha256(text.data, text.length);
    text_free(&text);
    return digest;
}

Sha256 sha256_hmac(const void *key, size_t key_size, const char *message) {
    unsigned char block[BLOCK_BYTES] = {0};
    if (key_size > BLOCK_BYTES) {
        Sha256 shorter = sha256(key, key_size);
        memcpy(block, shorter.bytes, SHA256_BYTES);
    } else {
        memcpy(block, key, key_size);
    }
    Sha256 inner = hash_after_key(block, 0x36, message, strlen(message));
    return hash_after_key(block, 0x5c, inner.bytes, SHA256_BYTES);
}
