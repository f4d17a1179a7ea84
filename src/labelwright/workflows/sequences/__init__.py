"""Label clips with hindsight: the tracker as a source of a run."""
