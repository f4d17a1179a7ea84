"""Machine masks: segment the boxes that have none, in the style that people's masks teach."""
