"""Images, boxes and frames as active learning sees them."""
