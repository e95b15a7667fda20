"""One module for each medium: the page, Markdown, LaTeX, CSV, the terminal and the figures."""
