"""The support agent: a tool-calling `create_agent`, on the API in `ledger/tools`."""
