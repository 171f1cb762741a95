"""What people who come from NVIDIA TAO 5.0 need: its specs read, and its tensors and status files written."""
