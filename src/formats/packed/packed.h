/* Quantized weights that a checkpoint stores as several tensors: codes, scales, zero points. */
#pragma once

#include "model/model.h"

/* Makes each such set one weight, with its true shape and decoded values, of which the stored
 * tensors become pieces. What is packed in a way that is not known stays as stored, with a note.
 * Call between loading and model_finish. */
void packed_pair(Model *model);
