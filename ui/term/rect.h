/* Parts of the screen, in characters. */
#pragma once

#include <stdbool.h>

typedef struct {
    int x, y, width, height;
} Rect;

/* Each cuts rows or columns off `area`, as many as it has, and returns them. */
Rect rect_take_top(Rect *area, int rows);
Rect rect_take_bottom(Rect *area, int rows);
Rect rect_take_left(Rect *area, int columns);
Rect rect_take_right(Rect *area, int columns);

/* The same for one row, but only if that leaves `kept` rows. If not, the result has no height. */
Rect rect_spare_top(Rect *area, int kept);
Rect rect_spare_bottom(Rect *area, int kept);

static inline bool rect_holds(Rect area, int x, int y) {
    return x >= area.x && x < area.x + area.width && y >= area.y && y < area.y + area.height;
}
