"""Reading the text in an image. Sources and the student for pages both stand on it."""
