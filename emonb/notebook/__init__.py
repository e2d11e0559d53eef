"""Everything that knows Jupyter or matplotlib: pages, plots, the book, sweeps and the labelling widget."""
