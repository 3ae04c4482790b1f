/* What PyTorch writes. Nothing in a file is ever run. */
#pragma once

#include "formats/format.h"

/* torch.save in its zip, legacy and tar layouts, TorchScript archives, and plain pickles. */
extern const Format format_torch;

/* The .pt2 archives of torch.export, with their graph. */
extern const Format format_torch_export;

/* The .metadata file of a torch.distributed.checkpoint folder, with the files that it names. */
extern const Format format_torch_distributed;

/* That file; or the first of the ranks' own, if each saved one; or NULL. */
const char *torch_distributed_folder_file(FolderListing folder);

/* The archives of torch.package, which hold any number of pickles. */
extern const Format format_torch_package;
