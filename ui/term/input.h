/* Keys and clicks, by the names that the key table uses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { WHEEL_ROWS = 3 }; /* that one click of the wheel scrolls */

typedef struct {
    char key[12];       /* its name in the key table, or "" for a click */
    uint32_t character; /* that it types, or 0 */
    int x, y;           /* of a click */
} Input;

/* For terminal_open, once ncurses has the terminal. */
void input_start(void);

/* False when no input is waiting. */
bool input_read(Input *input);
