"""Results on screen: `devsim.plot`, their summaries in a notebook, and `devsim.explore`."""
