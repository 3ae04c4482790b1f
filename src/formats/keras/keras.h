/* Keras models: .keras, .weights.h5, sharded .weights.json and the older .h5. */
#pragma once

#include "formats/format.h"

extern const Format format_keras;

/* In place: "tf_model/encoder/block_._0/kernel:0", of transformers' index, is
 * "encoder.block.0.kernel". */
void keras_path_of_key(char *key);
