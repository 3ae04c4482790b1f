/* The devices that --capacity names. */
#pragma once

#include "model/model.h"

typedef VEC(Device) Devices;

/* Reads "24GiB", "8x80GiB" and "cuda:0=24GiB". Each device comes once, in the order of its first
 * mention and with its last size. The names are in `arena`. */
bool devices_read(char *const *capacities, int count, Arena *arena, Devices *devices, Error *error);

/* True if one of them names no device. */
bool devices_are_counted(char *const *capacities, int count);

/* Splits at the last "=" into two parts that are not empty. NULL if it cannot. */
char *split_setting(Arena *arena, const char *text, const char **value);
