"""Active learning: picking and the loop, over any label kind's pool and trainer."""
