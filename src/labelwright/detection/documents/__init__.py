"""The steps that label pages: OCR, region rules, and their fusion."""
