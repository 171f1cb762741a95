"""A 3D box and a class for each object in a point cloud."""
