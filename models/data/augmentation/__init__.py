"""The one augmentation. The host draws a few numbers for each sample, and the device applies them to a whole batch."""
