"""Tell a lack of memory from other failures. Most libraries say it only in words."""

# PyTorch on CUDA and on Apple's GPUs, cuBLAS and cuDNN.
_NO_GPU_MEMORY = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
# PyTorch on a CPU, the system, ONNX Runtime and Windows.
_NO_MAIN_MEMORY = ("allocate memory", "bad_alloc", "bad allocation", "paging file is too small")


def lacks_memory(error: BaseException) -> bool:
    """Whether a GPU ran out of memory."""
    return any(words in str(error) for words in _NO_GPU_MEMORY)


def too_large_to_load(name: object, error: BaseException) -> str | None:
    """The message for a model that did not fit, if `error` or any of its causes says so."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, MemoryError) or any(words in str(cause) for words in _NO_MAIN_MEMORY):
            return (
                f"This machine has too little free memory to load model {name}. Stop other "
                "programs, or choose a smaller preset or model."
            )
        if lacks_memory(cause):
            return (
                f"The GPU has too little free memory to load model {name}. Stop other programs "
                "that use it, or choose a smaller preset or model, or --device cpu."
            )
        cause = cause.__cause__ or cause.__context__
    return None
