"""One module for each page. A page reads through `operations`, and holds no business rule."""
