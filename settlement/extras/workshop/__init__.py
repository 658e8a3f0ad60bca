"""`settlement demo`: a sample month that is killed and resumed, and the lessons of the workshop."""
