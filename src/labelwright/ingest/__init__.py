"""Find image, video and document files, and register the items that they hold."""
