"""3D boxes from lidar, labelled with hindsight. Arrays in and out; see `geometry` for the frame."""
