"""A strict stand-in for Lambda's durable service. It shares no logic with the SDK, so that each can check the other."""
