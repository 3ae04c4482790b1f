#include "formats/pickle/imports.h"

#include "architecture/purpose.h"
#include "architecture/words.h"

enum { MOST_FOLLOWING = 1000 };

#define PLAIN_STORAGES                                                                   \
    "BFloat16Storage BoolStorage ByteStorage CharStorage ComplexDoubleStorage "          \
    "ComplexFloatStorage DoubleStorage FloatStorage HalfStorage IntStorage LongStorage " \
    "ShortStorage"
#define TENSOR_CLASSES                                                                     \
    "BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor " \
    "IntTensor LongTensor ShortTensor"
#define BUILT_INS \
    "set frozenset bytearray bytes complex dict list tuple int float bool str object slice"

/* Modules, and names in them. No whole module is allowed: nearly each has a way to run code. */
static const struct {
    const char *module, *names;
} allowed[] = {
    /* What torch.load takes with weights_only=True. */
    {"collections", "OrderedDict Counter"},
    {"_codecs", "encode"},
    {"torch._utils", "_rebuild_tensor _rebuild_tensor_v2 _rebuild_tensor_v3 _rebuild_parameter "
                     "_rebuild_parameter_with_state _rebuild_qtensor _rebuild_sparse_tensor "
                     "_rebuild_nested_tensor _rebuild_meta_tensor_no_storage "
                     "_rebuild_wrapper_subclass _rebuild_device_tensor_from_numpy "
                     "_rebuild_device_tensor_from_cpu_tensor"},
    {"torch", PLAIN_STORAGES " " TENSOR_CLASSES},
    {"torch", "Size Tensor device QInt32Storage QInt8Storage QUInt8Storage QUInt2x4Storage "
              "QUInt4x2Storage per_channel_affine per_channel_affine_float_qparams "
              "per_channel_symmetric per_tensor_affine per_tensor_symmetric"},
    {"torch", "bool bfloat16 float16 float32 float64 complex32 complex64 complex128 "
              "float4_e2m1fn_x2 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz "
              "float8_e8m0fnu int1 int2 int3 int4 int5 int6 int7 int8 int16 int32 int64 uint1 "
              "uint2 uint3 uint4 uint5 uint6 uint7 uint8 uint16 uint32 uint64 qint8 qint32 quint8 "
              "quint2x4 quint4x2 bits8 bits16 bits1x8 bits2x4 bits4x2"},
    {"torch.cuda", PLAIN_STORAGES " " TENSOR_CLASSES},
    {"torch.sparse", TENSOR_CLASSES},
    {"torch.cuda.sparse", TENSOR_CLASSES},
    {"torch.storage", "TypedStorage UntypedStorage"},
    {"torch._tensor", "_rebuild_from_type_v2"},
    {"torch.nn.parameter", "Parameter"},
    {"torch.serialization", "_get_layout"},
    {"torch.nested._internal.nested_tensor", "NestedTensor _rebuild_njt"},
    {"torch.distributed._mesh_layout", "_FlatLayout _MeshLayout"},
    {"torch.distributed.device_mesh", "DeviceMesh"},
    {"torch.distributed.tensor", "DTensor"},
    {"torch.distributed.tensor._dtensor_spec", "DTensorSpec ShardOrderEntry TensorMeta"},
    {"torch.distributed.tensor.placement_types", "Partial Replicate Shard _StridedShard"},

    /* Plain values. What a defaultdict or a _reconstructor is given is an import of its own. */
    {"builtins", BUILT_INS},
    {"__builtin__", BUILT_INS " long unicode"},
    {"collections", "defaultdict deque"},
    {"copyreg", "_reconstructor"},
    {"copy_reg", "_reconstructor"},
    {"argparse", "Namespace"},
    {"types", "SimpleNamespace"},
    {"datetime", "date datetime time timedelta timezone"},
    {"pathlib", "PosixPath WindowsPath PurePosixPath PureWindowsPath"},
    {"pathlib._local", "PosixPath WindowsPath PurePosixPath PureWindowsPath"},
    {"torch.torch_version", "TorchVersion"},

    /* NumPy's arrays and scalars. */
    {"numpy", "ndarray dtype"},
    {"numpy.core.multiarray", "_reconstruct scalar"},
    {"numpy._core.multiarray", "_reconstruct scalar"},
    {"numpy.core.numeric", "_frombuffer"},
    {"numpy._core.numeric", "_frombuffer"},

    /* The records of PyTorch's other formats. */
    {"torch.jit._pickle",
     "build_intlist build_doublelist build_boollist build_tensorlist restore_type_tag"},
    {"torch.distributed.checkpoint.metadata",
     "Metadata MetadataIndex StorageMeta TensorProperties TensorStorageMetadata "
     "BytesStorageMetadata ChunkStorageMetadata _MEM_FORMAT_ENCODING"},
    {"torch.distributed.checkpoint.filesystem", "_StorageInfo"},
    {"torch.distributed.checkpoint.planner",
     "SavePlan WriteItem WriteItemType TensorWriteData BytesIOWriteData"},

    /* Those that every checkpoint of DeepSpeed or Megatron has. */
    {"deepspeed.runtime.fp16.loss_scaler", "LossScaler DynamicLossScaler"},
    {"deepspeed.runtime.zero.config", "ZeroStageEnum"},
    {"deepspeed.utils.tensor_fragment", "fragment_address"},
    {"megatron.core.dist_checkpointing.strategies.torch", "MCoreSavePlan"},

    /* The settings that every checkpoint of transformers' Trainer has in training_args.bin. */
    {"transformers.training_args", "TrainingArguments OptimizerNames"},
    {"transformers.training_args_seq2seq", "Seq2SeqTrainingArguments"},
    {"transformers.trainer_utils",
     "IntervalStrategy SaveStrategy HubStrategy SchedulerType FSDPOption"},
    {"transformers.trainer_pt_utils", "AcceleratorConfig"},
    {"accelerate.state", "PartialState"},
    {"accelerate.utils.dataclasses", "DistributedType DeepSpeedPlugin"},
    {"transformers.integrations.deepspeed", "HfDeepSpeedConfig HfTrainerDeepSpeedConfig"},
};

static bool is_allowed(const char *name) {
    const char *last = text_after_last(name, '.');
    for (int i = 0; i < COUNT_OF(allowed); i++) {
        const char *module = allowed[i].module;
        bool in_module = (size_t)(last - name) == strlen(module) + 1 && text_starts(name, module);
        if (in_module && words_list_has(allowed[i].names, last, strlen(last)))
            return true;
    }
    return false;
}

static bool is_script_class(const char *name) {
    return text_starts(name, "__torch__.");
}

static bool is_recorded(const Model *model, int file, const char *name) {
    for (int i = model->imports.count - 1; i >= 0; i--)
        if (model->imports.items[i].file == file && model->imports.items[i].name == name)
            return true;
    return false;
}

void pickle_record_imports(Model *model, int file, const Pickled *globals, bool scripted) {
    int recorded = 0;
    for (int i = 0; i < model->imports.count; i++)
        if (model->imports.items[i].file == file)
            recorded++;
    for (int i = 0; globals && i < globals->count && recorded < LIMIT_MESSAGES; i++) {
        const char *name = globals->items[i]->text;
        if (is_allowed(name) || (scripted && is_script_class(name)))
            continue;
        name = model_intern(model, name);
        if (is_recorded(model, file, name))
            continue;
        vec_push(&model->imports, {file, name});
        recorded++;
    }
}

static bool starts_pickle(Bytes *source, int64_t at) {
    char head[64] = "";
    int64_t size = MIN(source->size - at, (int64_t)sizeof head - 2);
    return size > 0 && bytes_read(source, at, head, size, &(Error){0}) && pickle_has_magic(head);
}

void pickle_record_following(Model *model, int file, const Pickle *pickle,
                             const PickleDialect *dialect, Progress *progress) {
    Bytes *source = pickle->source;
    int64_t at = pickle->end;
    bool ok = true;
    for (int i = 0; ok && i < MOST_FOLLOWING && starts_pickle(source, at); i++) {
        Arena scratch = {0};
        Pickle next;
        ok = pickle_read(&next, &scratch, source, at, dialect, progress, &(Error){0});
        pickle_record_imports(model, file, next.globals, false);
        at = next.end;
        arena_free(&scratch);
    }
}

void pickle_warn_of_imports(const Pickle *pickle, Error *error) {
    const char *worst = NULL;
    for (int i = 0; i < pickle->globals->count; i++) {
        const char *name = pickle->globals->items[i]->text;
        if (is_allowed(name) || is_script_class(name))
            continue;
        if (!worst || purpose_of_import(name) < purpose_of_import(worst))
            worst = name;
    }
    if (worst && purpose_of_import(worst) != IMPORT_LAYER && error->kind != ERROR_CANCELLED)
        error_append(error, "; loading it would still import %s", worst);
}
