/* The checkpoints of DeepSpeed: a folder of torch.save files, which together hold one model. */
#pragma once

#include "formats/format.h"

/* Takes the file that deepspeed_folder_file names, when its folder was asked for. Named alone, each
 * file is an ordinary PyTorch one. */
extern const Format format_deepspeed;

/* The file that stands for a folder of ZeRO's files, or NULL. */
const char *deepspeed_folder_file(FolderListing folder);
