/* Finds the terminal's description. */
#pragma once

/* The name under which ncurses has one: TERM, or a stand-in for it. NULL if there is none.
 * The first call may set TERMINFO, so make it before any thread starts. */
const char *description_find(void);
