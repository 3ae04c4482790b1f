#include "ui/term/rect.h"

#include "base/memory.h"

Rect rect_take_top(Rect *area, int rows) {
    Rect part = {area->x, area->y, area->width, CLAMP(rows, 0, area->height)};
    area->y += part.height;
    area->height -= part.height;
    return part;
}

Rect rect_take_bottom(Rect *area, int rows) {
    rows = CLAMP(rows, 0, area->height);
    area->height -= rows;
    return (Rect){area->x, area->y + area->height, area->width, rows};
}

Rect rect_spare_top(Rect *area, int kept) {
    return rect_take_top(area, area->height > kept ? 1 : 0);
}

Rect rect_spare_bottom(Rect *area, int kept) {
    return rect_take_bottom(area, area->height > kept ? 1 : 0);
}

Rect rect_take_left(Rect *area, int width) {
    Rect part = {area->x, area->y, CLAMP(width, 0, area->width), area->height};
    area->x += part.width;
    area->width -= part.width;
    return part;
}

Rect rect_take_right(Rect *area, int width) {
    width = CLAMP(width, 0, area->width);
    area->width -= width;
    return (Rect){area->x + area->width, area->y, width, area->height};
}
