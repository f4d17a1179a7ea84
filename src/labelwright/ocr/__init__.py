"""Reading the text in a picture. Sources and the student for pages both stand on it."""
