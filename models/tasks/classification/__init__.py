"""One class for each image. The tasks that classify videos and skeletons build on this one."""
