"""The label kinds' protocol, and the verbs that belong to no kind: init, demo, classes and gc."""
