"""The graphs, and the worker that drives them. Only this package uses LangGraph's graph API."""
