"""The refusal of NVIDIA's encrypted model files."""

NVIDIA_CIPHER = (
    "NVIDIA has not published the cipher of .tlt and .etlt files, so Tuneyard can't open them, even with their key. "
    "Train the model again from its dataset; its TAO spec can be imported."
)


def is_nvidia_model(name: str) -> bool:
    return name.strip().lower().endswith((".tlt", ".etlt"))
