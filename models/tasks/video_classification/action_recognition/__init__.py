"""One class for each video, from its pictures, its optical flow or both."""
