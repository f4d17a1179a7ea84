"""Review by track: what people said of whole tracks, laid over whichever run is at hand."""
