/* Every limit on untrusted input. Each sits well above real files; past one, the refusal names
 * it. docs/limits.md lists them for users, and a test holds its values to these. */
#pragma once

#include <stdint.h>

/* Any model. */
#define LIMIT_RANK 32                     /* axes of a tensor */
#define LIMIT_ELEMENTS (INT64_C(1) << 40) /* elements of a tensor */
#define LIMIT_TENSORS 4000000             /* tensors of a model */
#define LIMIT_MODULES 4000000             /* modules of a model; deeper names stay joined */
#define LIMIT_FILES 100000                /* files of a model */
#define LIMIT_OPEN_FILES 64               /* descriptors that a model holds; the rest reopen */
#define LIMIT_NESTING 256                 /* levels of modules, metadata or subgraphs */
#define LIMIT_HEADER_BYTES 100000000      /* a safetensors header, or a string in any file */
#define LIMIT_JSON_BYTES 1000000000       /* a config, a shard index or a model document */
#define LIMIT_TOKENS 4000000              /* tokens of a tokenizer */
#define LIMIT_OPTIMIZERS 1000             /* of a file, whose states are matched to parameters */
#define LIMIT_MESSAGES 1000               /* problems, mismatches or notes that are listed */

/* Folders and archives. */
#define LIMIT_FOLDER_DEPTH 32      /* levels of folders that are searched for weights */
#define LIMIT_FOLDER_ENTRIES 50000 /* entries that are looked at, past the folder that is named */
#define LIMIT_FOUND_SOURCES 5000   /* sources of one place that the start screen lists */
#define LIMIT_TAR_MEMBERS 1000000  /* members of a tar archive */

/* HTTP. */
#define LIMIT_HTTP_REDIRECTS 20      /* redirects of one request */
#define LIMIT_HTTP_RETRIES 5         /* tries of one request, after the first */
#define LIMIT_HTTP_WAIT_SECONDS 360  /* waits between those, in all */
#define LIMIT_HTTP_HEAD_BYTES 262144 /* headers of a reply */
#define LIMIT_HTTP_ERROR_BYTES 65536 /* the body of an error or a redirect */

/* Remote sources. */
#define LIMIT_REMOTE_REQUESTS 64       /* requests in flight for one source */
#define LIMIT_REMOTE_MEMORY (64 << 20) /* bytes of one source that are held in memory */
#define LIMIT_KEPT_HEADERS (256 << 20) /* bytes of headers that are kept on disk, in all */

/* S3. */
#define LIMIT_S3_PAGES 1000              /* pages of one listing */
#define LIMIT_S3_PAGE_BYTES 16000000     /* one of those */
#define LIMIT_S3_LISTING_BYTES 400000000 /* all of them */
#define LIMIT_AWS_FILE_BYTES 16000000    /* AWS's config file, or its credentials file */

/* The Hugging Face Hub. */
#define LIMIT_HUB_ENTRIES 200000        /* files and folders that are listed */
#define LIMIT_HUB_PAGES 1000            /* pages of one listing */
#define LIMIT_HUB_REPLY_BYTES 100000000 /* one page, or a repository's description */
#define LIMIT_TOKEN_BYTES 16384         /* the file that holds a token */

/* Graphs. */
#define LIMIT_OPS 8000000               /* ops of a graph */
#define LIMIT_ATTRIBUTES 1000           /* attributes of an op or a function */
#define LIMIT_ATTRIBUTE_BYTES (1 << 20) /* a text among an op's attributes */
#define LIMIT_WORD_BYTES 1000     /* the name of a size, dtype or device, which many values share */
#define LIMIT_FOLLOWED 64         /* elements of a tensor whose values shape inference follows */
#define LIMIT_EXTRA_VISITS 400000 /* ops that shape inference visits again, in calls and loops */
#define LIMIT_EXTRA_SIZES 1000000 /* sizes that it works out, besides 16 for each value */
#define LIMIT_KEPT_RECORDINGS (256 << 20) /* bytes of recordings that are kept on disk, in all */

/* safetensors, NumPy and packed weights. */
#define LIMIT_FROZEN_GLOBS 256         /* globs in "tenscope.frozen" */
#define LIMIT_FROZEN_BYTES 32768       /* all of those globs */
#define LIMIT_NPY_HEADER_BYTES 1000000 /* a NumPy header; NumPy itself stops at 10,000 */
#define LIMIT_PACKED_INPUTS 262144     /* inputs of a GPTQ or AWQ weight */
#define LIMIT_QUANT_STATE_BYTES 4096   /* the JSON that describes a bitsandbytes weight */

/* GGUF. */
#define LIMIT_GGUF_KEYS 100000      /* keys of a file */
#define LIMIT_GGUF_NAME_BYTES 65535 /* a key or a tensor's name */
#define LIMIT_GGUF_ITEMS 4000000    /* items of lists that one pass visits */

/* Orbax and zarr. */
#define LIMIT_OCDBT_NODE_BYTES 250000000 /* a node of an OCDBT index, stored or inflated */
#define LIMIT_OCDBT_BYTES 2000000000     /* memory for all indexes of a checkpoint */
#define LIMIT_ORBAX_ITEMS 1000           /* folders of a checkpoint's items */
#define LIMIT_ZARR_HEADER_BYTES 16000000 /* the JSON that describes an array */
#define LIMIT_ZARR_ENTRIES 2000000       /* files and folders that are listed to find arrays */

/* HDF5. */
#define LIMIT_HDF5_HEADER_BYTES 1000000000 /* bytes of headers and attributes that are read */
#define LIMIT_HDF5_REREADS 16              /* the same, over the file's size */
#define LIMIT_HDF5_MESSAGES 1000000        /* messages in an object's header */
#define LIMIT_HDF5_LISTED_ITEMS 1000000    /* items of attributes' arrays that become metadata */
#define LIMIT_HDF5_SOFT_LINKS 16           /* soft links on the way to an object */
#define LIMIT_HDF5_USER_BLOCK (1 << 24)    /* bytes before the superblock */

/* TFLite. */
#define LIMIT_TFLITE_EXPANSION 32          /* bytes of tables that are read, over the file's size */
#define LIMIT_TFLITE_READ_BYTES 2000000000 /* the same, in all */
#define LIMIT_TFLITE_COMPARED_BYTES 2000000000 /* of scales, to tie the weights of one buffer */
#define LIMIT_TFLITE_SUBGRAPHS 1000000         /* subgraphs of a model */
#define LIMIT_TFLITE_GRAPHS 1000               /* signatures, and other subgraphs that no op runs */
#define LIMIT_TFLITE_BUNDLED 256               /* models of a .litertlm or a .task */
#define LIMIT_TFLITE_SCOPE_BYTES 4096          /* a name that modules are made from */

/* Keras. */
#define LIMIT_KERAS_ITEMS 2000000 /* layers, variables and calls; a long name counts as several */
#define LIMIT_KERAS_NESTING 64    /* levels of layers */
#define LIMIT_KERAS_RESULTS 10000 /* tensors that one call of a layer gives */

/* Zip archives and pickles. */
#define LIMIT_ZIP_RATIO 1100 /* a member's size over its stored size; deflate reaches 1,032 */
#define LIMIT_ZIP_DOCUMENT_RATIO 100     /* the same for a pickle, JSON or code */
#define LIMIT_ZIP_SMALL_BYTES 16000000   /* what members past their ratio may inflate to, in all */
#define LIMIT_PICKLE_MEMORY 600000000    /* bytes that the values of a pickle take */
#define LIMIT_PICKLE_EXPANSION 100000000 /* bytes that repeating a pickle's values may add */
#define LIMIT_LISTED_ITEMS 100000        /* items of a pickle's lists that become metadata */
#define LIMIT_LISTED_TEXT 10000000       /* bytes of a pickled string that becomes metadata */
#define LIMIT_SCRIPT_BYTES 200000000     /* TorchScript code that is searched for classes */

/* Arrays in chunks. */
#define LIMIT_CHUNK_BYTES (INT64_C(1) << 36) /* a chunk, inflated */
#define LIMIT_WHOLE_CHUNK_BYTES (1 << 29)    /* one whose filters need all of it at once */
#define LIMIT_SHARD_INDEX_BYTES (1 << 26)    /* the index of a shard, and all that are kept */
#define LIMIT_SPOOL_MEMORY (1 << 27)         /* inflated chunks that are held in memory */
#define LIMIT_SPOOL_DISK (INT64_C(1) << 34)  /* and in a temporary file */
#define LIMIT_INFLATER_MEMORY (1 << 27)      /* the state of chunks that are partly inflated */

/* Flax's msgpack. */
#define LIMIT_FLAX_PATH_BYTES 4096 /* the keys that lead to a leaf */
#define LIMIT_FLAX_PIECES 65536    /* pieces of one array */

/* Live processes. */
#define LIMIT_FRAME_JSON (1 << 28) /* bytes of JSON in a frame */
#define LIMIT_FRAME_DATA (1 << 24) /* bytes of values in one */
#define LIMIT_RANKS 4096           /* processes that are listed, or joined as one job */
#define LIMIT_LIVE_SCALARS 64      /* scalars that are followed */
#define LIMIT_LIVE_STEPS 100000    /* that a viewer keeps; then it thins the older ones */
#define LIMIT_LIVE_EVENTS 10000    /* likewise */
#define LIMIT_LIVE_MODULES 65536   /* modules that are followed */

/* Saved runs. */
#define LIMIT_RECORD_BYTES (1 << 20) /* a line of steps.jsonl */

/* Adapters. */
#define LIMIT_ADAPTER_FACTORS (1 << 27) /* values of the two factors of one matrix */
#define LIMIT_ADAPTER_PATTERNS 65536    /* entries of rank_pattern or alpha_pattern */
#define LIMIT_ADAPTER_EXPRESSIONS 1024  /* those of them that are no plain names */
#define LIMIT_ADAPTER_PATTERN 512       /* bytes of such a one */

/* The overview. */
#define LIMIT_CONVNET_LAYERS 4096 /* of a network that is described: each pair is compared */

/* The map. */
#define LIMIT_MAP_EXPERTS 65536 /* experts of a layer that are told apart */
#define LIMIT_MAP_CELLS 4000000 /* cells, before stacked experts no longer get one each */

/* Options. */
#define LIMIT_PRECISION 40           /* digits after the point */
#define LIMIT_TOP 1000000            /* values that show --top lists */
#define LIMIT_LINE_WIDTH 1000000     /* columns of printed values */
#define LIMIT_DOWNLOAD (1 << 30)     /* bytes that a command fetches, without --max-download */
#define LIMIT_UNASKED_READ (1 << 26) /* bytes that a view fetches without asking */
#define LIMIT_RENAMES 40             /* --rename options of a diff */
