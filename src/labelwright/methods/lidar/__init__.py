"""Offline tracking of 3D boxes from lidar. Arrays in and out; see `geometry` for the frame."""
