"""The lab: students mend a small agent of their own, and the crash test grades each step."""
