"""The agent that students start from, and the solution to each step. Each is a script."""
