"""Review by track: people's answers on whole tracks, and how they are edited."""
