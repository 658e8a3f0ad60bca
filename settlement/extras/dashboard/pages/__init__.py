"""One module for each page. A page reads through `reports`, and holds no business rule."""
