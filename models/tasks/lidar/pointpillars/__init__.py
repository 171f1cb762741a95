"""3D boxes in lidar point clouds, with PointPillars (Lang et al. 2019)."""
