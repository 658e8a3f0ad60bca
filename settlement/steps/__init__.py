"""What each node does, free of LangGraph.

Every step reads the tables first and does only what is still to do, so it is safe to run again,
and a thread with no checkpoints at all can be rebuilt by running from the top.
"""
