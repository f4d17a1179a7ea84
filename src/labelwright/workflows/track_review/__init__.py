"""Review by track: people's answers on whole tracks, laid over every machine's labels."""
