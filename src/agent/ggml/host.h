/* The process that the agent is a guest in: its clock, its terminal and its libraries. */
#pragma once

#include "base/memory.h"

/* In seconds, from some fixed moment. */
double host_now(void);

/* One line on standard error. A closed pipe there raises no SIGPIPE. */
PRINTF_LIKE(1) void host_say(const char *format, ...);

/* Detached, and with every signal blocked, so that they go on reaching the program's threads. */
bool host_start_thread(void *(*run)(void *), void *argument);

/* The command line, with spaces between its words. */
void host_command(char *text, size_t room);

/* NONE if it is not known. */
int64_t host_resident_bytes(void);

/* Waits for the disk, if the bytes are a mapped file's. False if reading them would be a SIGBUS. */
bool host_page_in(const void *bytes, size_t size);

/* The function that code at `caller` would have reached by that name without the agent, or NULL. */
void *host_original(const char *name, const void *caller);

/* A handle of the loaded library that `address` lies in, for host_symbol. It stays loaded. */
void *host_library_at(const void *address);
void *host_symbol(void *library, const char *name);
