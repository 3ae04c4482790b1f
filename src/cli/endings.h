/* The signals that end the program, for commands that have something to clean up first. */
#pragma once

/* They call `handler`, and a read that waits ends. What is ignored stays so. */
void endings_catch(void (*handler)(int));

/* Back to how they were. */
void endings_release(void);
