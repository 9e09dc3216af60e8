"""Tell apart what can go wrong with a GPU. PyTorch is imported only when one is tried."""

import re

DEVICE = "cuda"
# PyTorch's allocator and CUDA say the first, and cuBLAS and cuDNN the second.
_OUT_OF_MEMORY = re.compile(r"out of memory|_ALLOC(ATION)?_FAILED")
_INSTALL = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl"


def describe_error(error: BaseException) -> str:
    """The error on one line. CUDA's further lines are the same advice on debugging for every error."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def why_unusable() -> str:
    """Why PyTorch cannot use the GPU, with the remedy, or "" if it can."""
    import torch

    try:
        # A build can find a GPU and still have no kernels for it, so PyTorch's, cuBLAS's and cuDNN's are run.
        ones = torch.ones(1, 1, 8, 8, device=DEVICE)
        torch.nn.functional.conv2d(ones @ ones, ones).item()
    except Exception as error:
        return (
            f"PyTorch {torch.__version__} cannot use the GPU ({describe_error(error)}). Its build may not suit the "
            f"card or the driver. For a P100 to an H200, with driver 525 or later, run `{_INSTALL}/cu126`. A newer "
            "card needs cu130 in place of cu126, and driver 580. Then build any sweep.image again. To use no GPU, "
            "set sweep.gpus to 0 in site.yaml"
        )
    return ""


def is_out_of_memory(failure: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(failure))


def is_fatal(failure: str) -> bool:
    """Whether this process can no longer trust its GPU after this failure.

    After an illegal address or a failed assertion, CUDA fails every call, whichever library met it first. A failed
    capture passes that test, but can leave PyTorch's allocator still capturing.
    """
    import torch

    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return True
    return "CUDA error" in failure and not is_out_of_memory(failure)
