/* For a host that has several things to ask, so that they take one round trip. */
#pragma once

/* Calls `work` for each number below `count`, each on a thread, and waits for them all. Cancelling
 * the caller's work cancels theirs. */
void together(int count, void (*work)(void *context, int number), void *context);
