"""Review of boxes: what is suggested, and answers from files, CVAT and Label Studio."""
