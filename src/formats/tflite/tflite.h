#pragma once

#include "formats/format.h"

/* One FlatBuffer, and the bundles of several: .litertlm and .task. */
extern const Format format_tflite, format_litertlm, format_task;
