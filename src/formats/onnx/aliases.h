/* Names for the weights that an exporter or a quantizer has renamed. */
#pragma once

#include "formats/onnx/quantized.h"

typedef struct {
    Model *model;
    Wiring *wiring;
    Map counts; /* by module and label: how many tensors have asked for it */
} Naming;

/* The name of the bias that goes with the weight `value`, as in "fc.bias"; or NULL. */
const char *naming_find_bias(Naming *naming, int value);

/* For a weight whose name says nothing: "onnx::MatMul_787" in "fc" becomes "fc.weight". */
void naming_by_use(Naming *naming, int value);

/* "fc.weight_quantized" becomes "fc.weight", and the pieces of a weight are named after it. */
void naming_decoded(Naming *naming, const Quantization *quantization);
