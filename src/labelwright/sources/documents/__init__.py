"""Sources for pages: OCR, a PDF's own text, and the rules that box fields in what they read."""
