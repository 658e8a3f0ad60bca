"""A monthly billing agent that can be killed anywhere and charges nobody twice."""
