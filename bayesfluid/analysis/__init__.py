"""Questions asked of a bank and its results: suspect items, drift, comparisons and training curves."""
